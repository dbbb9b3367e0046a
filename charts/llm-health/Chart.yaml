apiVersion: v2
name: llm-health
description: Tells you when a KServe or Open Data Hub model stops serving, and which layer is at fault.
type: application
version: 0.1.0
appVersion: "0.1.0"
keywords: [kserve, llm, monitoring, opendatahub]
