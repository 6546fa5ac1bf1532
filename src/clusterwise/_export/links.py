"""From a score to a mean, as an expression."""

from clusterwise._export.program import Expression, Program, clipped
from clusterwise._parts.links import CLOGLOG, IDENTITY, INVERSE, LOG, LOG_RANGE, LOGIT, Link
from clusterwise.exceptions import InputError

_SUREST_LOG_ODDS = 200.0  # a database fails where EXP overflows or underflows


def inverse(link: Link, score: Expression, program: Program) -> Expression:
    if link == IDENTITY:
        return score
    score = program.let("score", score)
    if link == INVERSE:
        return program.unless(("=", score, 0.0), ("/", 1.0, score))
    if link == LOG:
        return "exp", clipped(score, *LOG_RANGE)
    if link == LOGIT:
        return "/", 1.0, ("+", 1.0, ("exp", ("-", 0.0, clipped(score, -_SUREST_LOG_ODDS, _SUREST_LOG_ODDS))))
    if link == CLOGLOG:
        return "-", 1.0, inverse(LOG, ("-", 0.0, inverse(LOG, score, program)), program)
    raise InputError(f"The {link.name} link needs the normal distribution function, so it cannot be exported.")
