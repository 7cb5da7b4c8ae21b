# Jaeger v2, in memory, at the addresses that the environment gives.
service:
  extensions: [jaeger_storage, jaeger_query]
  pipelines:
    traces: {receivers: [otlp], exporters: [jaeger_storage_exporter]}
  telemetry:
    metrics: {level: none}
extensions:
  jaeger_storage:
    backends: {mem: {memory: {max_traces: 10000}}}
  jaeger_query:
    storage: {traces: mem}
    enable_tracing: false
    http: {endpoint: "${env:QUERY_HTTP}"}
    grpc: {endpoint: "${env:QUERY_GRPC}"}
    ui: {assets_path: "${env:JAEGER_UI:-}"}
receivers:
  otlp:
    protocols:
      grpc: {endpoint: "${env:OTLP_GRPC}"}
      http: {endpoint: "${env:OTLP_HTTP}"}
exporters:
  jaeger_storage_exporter: {trace_storage: mem}
