apiVersion: v2
name: llm-health
description: Tells you when a KServe or Open Data Hub model stops serving, and which layer is at fault.
type: application
# hack/version.sh writes both, from the package's version.
version: 0.2.0
appVersion: "0.2.0"
keywords: [kserve, llm, monitoring, opendatahub]
