"""Where each host keeps its MCP servers on Linux."""

from dataclasses import dataclass

# The keys that lead to a file's servers. `*` stands for every key.
Place = tuple[str, ...]

MCP_SERVERS: Place = ("mcpServers",)


@dataclass(frozen=True)
class Location:
    pattern: str  # a glob: in the home folder if it starts with `~/`, else in a project
    places: tuple[Place, ...] = (MCP_SERVERS,)
    takes_new_entry: bool = False


@dataclass(frozen=True)
class Host:
    title: str
    locations: tuple[Location, ...]
    names_type: bool = False  # its entries say `"type": "stdio"`
    off_switch: tuple[str, bool] | None = None  # the key and value that it obeys; it starts an entry with any other


# Variables that move a file or folder, with what they stand for by default.
RELOCATIONS = (
    ("XDG_CONFIG_HOME", "~/.config/", ""),
    ("CLAUDE_CONFIG_DIR", "~/.claude.json", ".claude.json"),
    ("CLINE_MCP_SETTINGS_PATH", "~/.cline/data/settings/cline_mcp_settings.json", ""),
    ("CODEX_HOME", "~/.codex/", ""),
    ("CONTINUE_GLOBAL_DIR", "~/.continue/", ""),
    ("COPILOT_HOME", "~/.copilot/", ""),
    ("GEMINI_CLI_HOME", "~/.gemini/", ".gemini/"),
)

_DISABLED, _NOT_ENABLED = ("disabled", True), ("enabled", False)
_CLINE_IN_EDITOR = "User/globalStorage/saoudrizwan.claude-dev/settings/cline_mcp_settings.json"
_CODEX = (("mcp_servers",),)
_VS_CODE = (("servers",),)
_VS_CODE_SETTINGS = (("mcp", "servers"),)
_VS_CODE_USERS = ("~/.config/Code*/User", "~/.config/VSCodium/User", "~/.vscode-server/data/User")
_ZED = (("context_servers",),)

HOSTS = {
    "claude-desktop": Host(
        "Claude Desktop", (Location("~/.config/Claude/claude_desktop_config.json", takes_new_entry=True),)
    ),
    "claude-code": Host(
        "Claude Code",
        (
            Location("~/.claude.json", (MCP_SERVERS, ("projects", "*", "mcpServers")), takes_new_entry=True),
            Location(".mcp.json"),
        ),
        names_type=True,
    ),
    "cursor": Host(
        "Cursor",
        (Location("~/.cursor/mcp.json", takes_new_entry=True), Location(".cursor/mcp.json")),
        names_type=True,
        off_switch=_DISABLED,
    ),
    "vscode": Host(
        "VS Code",
        (
            Location("~/.config/Code/User/mcp.json", _VS_CODE, takes_new_entry=True),
            *(Location(f"{user}/mcp.json", _VS_CODE) for user in _VS_CODE_USERS),
            *(Location(f"{user}/profiles/*/mcp.json", _VS_CODE) for user in _VS_CODE_USERS),
            *(Location(f"{user}/settings.json", _VS_CODE_SETTINGS) for user in _VS_CODE_USERS),
            Location("~/.copilot/mcp-config.json"),
            Location(".vscode/mcp.json", _VS_CODE),
            Location("*.code-workspace", (("settings", "mcp", "servers"), ("mcp", "servers"))),
            Location(".mcp.json"),
        ),
        names_type=True,
    ),
    "windsurf": Host(
        "Windsurf",
        (
            Location("~/.config/devin/mcp_config.json", takes_new_entry=True),  # Windsurf became Devin Desktop
            Location("~/.codeium/windsurf/mcp_config.json", takes_new_entry=True),
            Location("~/.codeium/windsurf-next/mcp_config.json"),
            Location("~/.config/devin/config.json"),
            Location(".devin/*config*.json"),
        ),
        off_switch=_DISABLED,
    ),
    "cline": Host(
        "Cline",
        (
            Location("~/.cline/data/settings/cline_mcp_settings.json", takes_new_entry=True),
            Location(f"~/.config/Code/{_CLINE_IN_EDITOR}", takes_new_entry=True),
            Location(f"~/.config/*/{_CLINE_IN_EDITOR}"),
            Location(f"~/.vscode-server/data/{_CLINE_IN_EDITOR}"),
        ),
        off_switch=_DISABLED,
    ),
    "continue": Host(
        "Continue",
        (
            Location("~/.continue/config.yaml"),
            Location("~/.continue/config.json", (("experimental", "modelContextProtocolServers"),)),
            Location("~/.continue/mcpServers/glp-audit.json", takes_new_entry=True),
            *(
                Location(f"{root}.continue/{folder}/*.{suffix}")
                for root in ("~/", "")
                for folder in ("mcpServers", "agents", "assistants")
                for suffix in ("yaml", "yml", "json")
            ),
        ),
    ),
    "zed": Host(
        "Zed",
        (Location("~/.config/zed/settings.json", _ZED, takes_new_entry=True), Location(".zed/settings.json", _ZED)),
        off_switch=_NOT_ENABLED,
    ),
    "codex": Host(
        "Codex",
        (
            Location("~/.codex/config.toml", _CODEX, takes_new_entry=True),
            Location("~/.codex/*.config.toml", _CODEX),
            Location(".codex/config.toml", _CODEX),
        ),
        off_switch=_NOT_ENABLED,
    ),
    "gemini": Host(
        "Gemini CLI",
        (
            Location("~/.gemini/settings.json", takes_new_entry=True),
            Location("~/.gemini/extensions/*/gemini-extension.json"),
            Location(".gemini/settings.json"),
        ),
    ),
}
