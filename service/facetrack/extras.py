"""What to say when a part of facetrack was not installed."""


def missing_extra(error: ModuleNotFoundError, extra: str) -> str:
    module = str(error.name).partition(".")[0]
    return f"{module} is not installed; in facetrack's clone, run: pip install '.[{extra}]'"
