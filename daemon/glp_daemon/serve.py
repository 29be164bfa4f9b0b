"""The daemon's process: claims the state folder, listens, and obeys signals."""

import asyncio
import gc
import resource
import signal
import sys
from contextlib import ExitStack, suppress
from pathlib import Path

import apsw
import uvloop

from glp_daemon.background import configure_log, log, log_bug, spawn
from glp_daemon.daemon import Daemon
from glp_daemon.journal.files import StateFolder
from glp_daemon.journal.writer import JournalUnavailable
from glp_daemon.listeners.unix import UnixListener, bound_socket
from glp_daemon.separation import check_separation
from glp_daemon.service_manager import ServiceManager
from glp_daemon.settings import Settings
from glp_daemon.upgrade import back_up_before_migration
from glp_schema import __version__
from glp_schema.entry import system_event
from glp_schema.errors import GlpError

# Calls make many short-lived objects and few cycles, so the default of 700 collects far too often.
GC_THRESHOLD = 20_000
# A call takes the interpreter back from a busy thread a dozen times, and by default waits 5 ms each time.
THREAD_SWITCH_SECONDS = 0.0002
# What a stop may take after the grace period: ending the upstreams, the last entries, the last anchors.
WIND_UP_SECONDS = 60


def serve(config_path: Path, change_reason: str | None) -> None:
    manager = ServiceManager()
    settings = Settings.load(config_path)
    check_separation(settings.config, config_path)
    configure_log()
    folder = StateFolder(Path(settings.config.state_dir))
    folder.claim()
    if backup := back_up_before_migration(folder):
        log.info("journal copied before its migration", to=str(backup))
    # Each host takes a descriptor, and each of its upstream processes four.
    _, most = resource.getrlimit(resource.RLIMIT_NOFILE)
    resource.setrlimit(resource.RLIMIT_NOFILE, (min(most, 65536), most))
    uvloop.run(_run(config_path.absolute(), settings, change_reason, manager))


async def _run(config_path: Path, settings: Settings, change_reason: str | None, manager: ServiceManager) -> None:
    loop, signals = asyncio.get_running_loop(), asyncio.Queue[signal.Signals]()
    loop.set_exception_handler(lambda _, context: log_bug(context.get("exception") or RuntimeError()))
    for number in (signal.SIGTERM, signal.SIGINT, signal.SIGHUP):
        loop.add_signal_handler(number, signals.put_nowait, number)
    with ExitStack() as cleanup:
        socket = cleanup.enter_context(bound_socket(Path(settings.config.socket), manager.socket))
        try:
            daemon = Daemon(config_path, settings)
        except (apsw.Error, OSError) as error:
            cause = f"The journal in {settings.config.state_dir} cannot be written ({error})."
            raise GlpError(cause, "Check the free space, and that this account owns the files.") from None
        cleanup.callback(daemon.journal.close)
        await daemon.start(change_reason)
        listener = UnixListener(daemon)
        listener.start(socket)
        gc.freeze()
        gc.set_threshold(GC_THRESHOLD)
        sys.setswitchinterval(THREAD_SWITCH_SECONDS)
        log.info("listening", socket=settings.config.socket, version=__version__, profile=settings.config.profile)
        manager.ready()
        cleanup.callback(spawn(manager.keep_alive()).cancel)
        while (received := await signals.get()) is signal.SIGHUP:
            spawn(_reload(daemon, manager))
        manager.stopping(daemon.config.stop_grace_seconds + WIND_UP_SECONDS)
        listener.stop_accepting()
        await daemon.stop(received.name)
        await listener.close()
    log.info("stopped")


async def _reload(daemon: Daemon, manager: ServiceManager) -> None:
    manager.reloading()
    try:
        changes = await daemon.reload(system_event("config/loaded", "config"))
        log.info("config reloaded", changes=len(changes))
        manager.ready()
    except GlpError as error:
        log.error("config not reloaded", cause=(cause := daemon.recorder.redactor.text(str(error))))
        manager.ready(f"Serving, but the config was not reloaded: {cause}")
        with suppress(JournalUnavailable):
            await daemon.recorder.record(system_event("config/loaded", "config", "failed", error=error.cause))
