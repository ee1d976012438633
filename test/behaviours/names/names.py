"""Prints the Python library's public names: what it exports, the members of its classes, and their parameters."""

import inspect

import ramify


def show(name: str, value: object) -> None:
    print(name)
    if inspect.isfunction(value):
        for parameter in inspect.signature(value).parameters.values():
            if parameter.name != "self" and parameter.kind != parameter.VAR_KEYWORD:
                print(f"{name}({parameter.name})")
    elif inspect.isclass(value):
        for member in dir(value):
            if not member.startswith("_") and not hasattr(Exception, member):
                show(f"{name}.{member}", getattr(value, member))


for module in (ramify, ramify.sync):
    for exported in module.__all__:
        show(f"{module.__name__}.{exported}", getattr(module, exported))
