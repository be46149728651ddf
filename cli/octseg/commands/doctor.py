import typer


def doctor() -> None:
    """Show what is installed, what would run and why, and how to mend it."""
    import platform

    from octengines import devices
    from octengines.doctor import REMOVE_BOTH, advise, installed_packages
    from octsdk import OctError, __version__
    from octseg.terminal import announce, print_table, say

    packages = installed_packages()
    gpus = [f"{gpu.name}, compute capability {gpu.capability / 10}, {gpu.memory_mb} MB" for gpu in devices.find_gpus()]
    rows = [
        ("octseg", f"{__version__} on Python {platform.python_version()}, {platform.system()}"),
        ("CPU", f"{devices.cpu_count()} cores"),
        *(("GPU", gpu) for gpu in gpus or ["none found"]),
        *((name, version or "not installed") for name, version in packages.items()),
    ]
    print_table(("", ""), rows, numeric=False)
    try:
        from octsdk import Segmenter

        with Segmenter("fp16", on_build=announce) as segmenter:
            say(("\n--engine fp16 runs ", "bold green"), str(segmenter.engine))
        working = True
    except OctError as error:
        working = False
        say(("\nNothing can run: ", "bold red"), str(error))
    except (ImportError, AttributeError) as error:
        say(
            ("\nONNX Runtime is missing or broken ", "bold red"),
            f"({error}).\n  {REMOVE_BOTH}\n  pip install onnxruntime",
        )
        raise typer.Exit(1) from error
    for advice in advise(packages):
        say(f"\n{advice.problem}", *((f"\n  {command}", "bold") for command in advice.commands))
    if not working:
        raise typer.Exit(1)
