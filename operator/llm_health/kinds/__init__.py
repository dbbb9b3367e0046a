"""Upstream objects in, our own data out: all that knows KServe's or Open Data Hub's field names."""

from llm_health.kinds import external_model, external_provider, legacy_model, llm_service

KINDS = {
    kind.resource: kind
    for kind in (llm_service.KIND, external_model.KIND, external_provider.KIND, legacy_model.KIND)
}
