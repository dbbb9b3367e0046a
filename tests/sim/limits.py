"""The share of cases, in percent, that each measure must meet over `make sim`'s seeds. They only rise."""

LIMITS = {
    "page is true": 100,
    "healthy model is quiet": 99.5,
    # Of the draw, and not of a verdict: it keeps the other measures from rising by counting fewer faults.
    "fault can be shown": 95,
    "total hang is down in 60 s": 85,
    "total hang pages in 3.5 min": 94,
    "loss of 30% pages in 8 min": 96,
    "loss of 10% is found in 15 min": 97,
    "corrupt output is found in 5 min": 95,
    "users' errors are found in 5 min": 95,
    "two restarts are found in 5 min": 95,
    "the one bad pod is named": 95,
    "layer is not wrong": 98,
    "layer is known, with pods in reach": 90,
    "steady fault changes at most 4 times": 97,
    "a model's fault is one page": 98,
    "shared cause is one page": 88,
    "all is clear in 15 min": 99.5,
    "total outage is clear in 2 min": 99,
}
