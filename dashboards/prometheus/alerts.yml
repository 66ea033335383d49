groups:
  - name: toolglass
    rules:
      # A series is born with its first exchange, which `increase` cannot see. The second half catches that one.
      - alert: ToolglassGateAppeared
        expr: >-
          sum by (upstream, model) (
            increase(toolglass_exchanges_total{outcome="gated"}[10m]) > 0
            or (toolglass_exchanges_total{outcome="gated"} unless toolglass_exchanges_total{outcome="gated"} offset 10m)
          )
        labels:
          severity: critical
        annotations:
          summary: The stack at {{ $labels.upstream }} refuses tools for {{ $labels.model }}.

      - alert: ToolglassToolsDropped
        expr: >-
          sum by (upstream, model) (
            increase(toolglass_flags_total{flag="tools_dropped"}[10m]) > 0
            or (toolglass_flags_total{flag="tools_dropped"} unless toolglass_flags_total{flag="tools_dropped"} offset 10m)
          )
        labels:
          severity: critical
        annotations:
          summary: The stack at {{ $labels.upstream }} leaves tools out of the prompt of {{ $labels.model }}.

      - record: toolglass:swallowed:increase15m
        expr: sum by (upstream, model) (increase(toolglass_flags_total{flag="output_swallowed"}[15m]))

      - record: toolglass:swallowed:ratio15m
        expr: >-
          toolglass:swallowed:increase15m
          / sum by (upstream, model) (increase(toolglass_exchanges_total{outcome!~"passthrough|proxy_refused"}[15m]))

      # At least three, over 5%, and twice the share of the day before.
      - alert: ToolglassSwallowedOutputRising
        expr: >-
          toolglass:swallowed:ratio15m > 0.05
          and toolglass:swallowed:increase15m >= 3
          unless toolglass:swallowed:ratio15m < 2 * avg_over_time((toolglass:swallowed:ratio15m >= 0)[1d:5m] offset 1h)
        for: 5m
        labels:
          severity: warning
        annotations:
          summary: The stack at {{ $labels.upstream }} discards more and more output of {{ $labels.model }}.

      # Every `serve` on one database shows the same incidents.
      - alert: ToolglassIncidentOpen
        expr: max by (cause, blame, model, upstream, replica, client, harness) (toolglass_incident_open)
        labels:
          severity: critical
        annotations:
          summary: Failures of {{ $labels.cause }} have become more frequent. `toolglass report` says since when.

      - record: toolglass:blame:increase5m
        expr: >-
          sum by (blame, upstream, model, replica, client) (
            increase(toolglass_tool_requests_total{blame=~"stack|harness"}[5m])
          )

      # At least five requests, and over 10% of those of one model, replica and client.
      - alert: ToolglassFaultsFrequent
        expr: >-
          (toolglass:blame:increase5m >= 5)
          / ignoring (blame) group_left
          sum by (upstream, model, replica, client) (increase(toolglass_tool_requests_total[5m])) > 0.1
        for: 1m
        labels:
          severity: warning
        annotations:
          summary: The {{ $labels.blame }} breaks many tool calls of {{ $labels.model }}.

      - alert: ToolglassRecorderBehind
        expr: toolglass_spool_backlog_bytes > 256e6 or toolglass_recorder_up == 0
        for: 5m
        labels:
          severity: warning
        annotations:
          summary: Traffic flows, but it waits in the spool, and the other alerts cannot see it.

      - alert: ToolglassRecordsLost
        expr: increase(toolglass_records_lost_total[10m]) > 0
        labels:
          severity: critical
        annotations:
          summary: The spool cannot be written, so exchanges are relayed and not recorded.
