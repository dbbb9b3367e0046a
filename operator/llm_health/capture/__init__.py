"""A cluster that is gone: a must-gather, a dump or the output of `kubectl get`, as a source of facts."""
