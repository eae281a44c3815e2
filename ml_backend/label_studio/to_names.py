"""Controls whose toName lists several tags, as in Label Studio's own mammogram template.

The editor shows them, but submits nothing that people enter in them. So the config is given the first name alone, with
the whole list in an attribute of ours.
"""

import re

_CONTROL = r"""<(?:choices|taxonomy|rating|textarea|number|datetime)\s(?:[^<>"']|"[^"]*"|'[^']*')*?\btoname\s*=\s*"""
SEVERAL = re.compile(rf"""({_CONTROL})(["'])\s*([^"',\s]+)(\s*,[^"']*)\2""", re.IGNORECASE)
KEPT_LIST = re.compile(r'''(["'])([^"']*)\1\s+aiclToName="([^"',\s]+)([^"]*)"''')


def with_single_names(config: str) -> str:
    return SEVERAL.sub(r'\1\2\3\2 aiclToName="\3\4"', with_all_names(config))


def with_all_names(config: str) -> str:
    """As the manager wrote it. If they have changed the toName since, that holds."""

    def restored(found: re.Match[str]) -> str:
        quote, name, first, others = found.groups()
        return f"{quote}{name}{others * (name == first)}{quote}"

    return KEPT_LIST.sub(restored, config)
