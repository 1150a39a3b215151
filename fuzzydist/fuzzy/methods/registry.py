"""Chooses the method from the options `method` and `paper`. No other module reads those two options."""

from fuzzydist.errors import UsageError
from fuzzydist.fuzzy.methods.base import Method
from fuzzydist.fuzzy.methods.merged import FqrcAlone, Merged, RulesAlone
from fuzzydist.fuzzy.methods.printed import PrintedFqrc, PrintedRules
from fuzzydist.options import MethodOptions

METHODS: dict[tuple[str, bool], type[Method]] = {
    ("merged", False): Merged,
    ("fqrc", False): FqrcAlone,
    ("rules", False): RulesAlone,
    ("fqrc", True): PrintedFqrc,
    ("rules", True): PrintedRules,
}


def method_of(options: MethodOptions) -> Method:
    if (key := (options.method, bool(options.paper))) not in METHODS:
        raise UsageError("Neither paper merges the two methods. Add --method rules or --method fqrc to --paper.")
    return METHODS[key](options)


def default_options(has_local_descriptors: bool) -> MethodOptions:
    return MethodOptions() if has_local_descriptors else MethodOptions(method="fqrc")
