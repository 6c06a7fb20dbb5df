from typing import Annotated

import typer

from gridagent.core.console import ConfigPath, Json, emit, example
from gridagent.core.errors import UserError

app = typer.Typer()


@app.command(epilog=example("gridagent init --site north-1 --host 192.0.2.10 --profile eastron_sdm630"))
def init(
    config: ConfigPath = None,
    site: Annotated[str | None, typer.Option(metavar="NAME", help="By default, the host's name.")] = None,
    host: Annotated[
        str | None, typer.Option("--host", metavar="ADDRESS", help="A first meter's address.")
    ] = None,
    port: Annotated[int, typer.Option(help="Its Modbus/TCP port.")] = 502,
    unit_id: Annotated[int, typer.Option(help="Its unit id.")] = 1,
    profile: Annotated[str | None, typer.Option(metavar="NAME", help="Its register map.")] = None,
    as_json: Json = False,
) -> None:
    """Write a commented config, and make the site's keys. What exists already is kept."""
    from gridagent.config import load_config
    from gridagent.core.host.files import PUBLIC, write_atomic
    from gridagent.membership import make_request
    from gridagent.paths import DATA_DIR, LOCAL_CONFIG, SYSTEM_CONFIG, SYSTEM_DATA_DIR
    from gridagent.service.layout import AGENT
    from gridagent.starter import config_text

    path = config or (SYSTEM_CONFIG if SYSTEM_CONFIG.exists() and not LOCAL_CONFIG.exists() else LOCAL_CONFIG)
    created, for_service = not path.exists(), path.resolve() == SYSTEM_CONFIG.resolve()
    if created:
        device = {"name": "meter", "host": host, "port": port, "unit_id": unit_id, "profile": profile}
        data_dir = SYSTEM_DATA_DIR if for_service else DATA_DIR
        text = config_text(site, data_dir, device if host or profile else None)
        path.parent.mkdir(parents=True, exist_ok=True)
        write_atomic(path, text, PUBLIC)
    found = load_config(path)
    if not created and (host or profile or site not in (None, found.site)):
        raise UserError(
            f"{path} exists already, for site {found.site}; edit it, or name another with --config"
        )
    request = make_request(found.data_dir, found.site)
    check, start = "gridagent check", "gridagent run"
    if for_service:
        check = f"sudo {check}"
        start = "sudo systemctl reload gridagent" if AGENT.unit.exists() else "sudo gridagent service install"
    steps = f"{'Run' if found.devices else 'Add your devices to it, run'} `{check}`, then `{start}`"
    emit(
        {"site": found.site, "config": path.absolute(), "created": created, "request": request},
        as_json,
        lambda _: print(
            f"{'Wrote' if created else 'Kept'} {path} for site {found.site}. {steps}.\n"
            f"To join a fleet, send {request} to its operator; it holds no secret."
        ),
    )
