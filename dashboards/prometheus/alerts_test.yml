# promtool test rules alerts_test.yml
rule_files: [alerts.yml]

tests:
  # One replica breaks, and a rare fault on another stays quiet.
  - interval: 1m
    input_series:
      - series: 'toolglass_tool_requests_total{upstream="u",model="m",replica="a",client="ci",blame="none"}'
        values: 0+100x30
      - series: 'toolglass_tool_requests_total{upstream="u",model="m",replica="a",client="ci",blame="harness"}'
        values: 0+2x30
      - series: 'toolglass_tool_requests_total{upstream="u",model="m",replica="b",client="ci",blame="none"}'
        values: 0+100x30
      - series: 'toolglass_tool_requests_total{upstream="u",model="m",replica="b",client="ci",blame="stack"}'
        values: 0x10 50+50x20
      - series: 'toolglass_incident_open{cause="text_call",blame="stack",model="m",replica="b",instance="one"}'
        values: _x11 1x20
      - series: 'toolglass_incident_open{cause="text_call",blame="stack",model="m",replica="b",instance="two"}'
        values: _x11 1x20
    alert_rule_test:
      - eval_time: 9m
        alertname: ToolglassFaultsFrequent
        exp_alerts: []
      - eval_time: 14m
        alertname: ToolglassFaultsFrequent
        exp_alerts:
          - exp_labels: {severity: warning, blame: stack, upstream: u, model: m, replica: b, client: ci}
            exp_annotations:
              summary: The stack breaks many tool calls of m.
      - eval_time: 12m
        alertname: ToolglassIncidentOpen
        exp_alerts:
          - exp_labels: {severity: critical, cause: text_call, blame: stack, model: m, replica: b}
            exp_annotations:
              summary: Failures of text_call have become more frequent. `toolglass report` says since when.

  # The very first one fires, so does a later one, and both pass.
  - interval: 1m
    input_series:
      - series: 'toolglass_exchanges_total{upstream="u",model="m",channel="native",outcome="gated"}'
        values: _x20 1x30 2x30
      - series: 'toolglass_flags_total{upstream="u",model="m",channel="native",flag="tools_dropped"}'
        values: _x20 1x30
    alert_rule_test:
      - eval_time: 15m
        alertname: ToolglassGateAppeared
        exp_alerts: []
      - eval_time: 22m
        alertname: ToolglassGateAppeared
        exp_alerts:
          - exp_labels: {severity: critical, upstream: u, model: m}
            exp_annotations:
              summary: The stack at u refuses tools for m.
      - eval_time: 45m
        alertname: ToolglassGateAppeared
        exp_alerts: []
      - eval_time: 53m
        alertname: ToolglassGateAppeared
        exp_alerts:
          - exp_labels: {severity: critical, upstream: u, model: m}
            exp_annotations:
              summary: The stack at u refuses tools for m.
      - eval_time: 22m
        alertname: ToolglassToolsDropped
        exp_alerts:
          - exp_labels: {severity: critical, upstream: u, model: m}
            exp_annotations:
              summary: The stack at u leaves tools out of the prompt of m.
      - eval_time: 45m
        alertname: ToolglassToolsDropped
        exp_alerts: []

  # A steady 10% is old news after an hour, and a rise to 40% is not.
  - interval: 1m
    input_series:
      - series: 'toolglass_exchanges_total{upstream="u",model="m",channel="native",outcome="valid_call"}'
        values: 0+10x240
      - series: 'toolglass_flags_total{upstream="u",model="m",channel="native",flag="output_swallowed"}'
        values: 0+1x180 184+4x59
    alert_rule_test:
      - eval_time: 170m
        alertname: ToolglassSwallowedOutputRising
        exp_alerts: []
      - eval_time: 210m
        alertname: ToolglassSwallowedOutputRising
        exp_alerts:
          - exp_labels: {severity: warning, upstream: u, model: m}
            exp_annotations:
              summary: The stack at u discards more and more output of m.

  - interval: 1m
    input_series:
      - series: 'toolglass_recorder_up'
        values: 1x10 0x2 1x10 0x10 1x30
      - series: 'toolglass_spool_backlog_bytes'
        values: 0x45 300000000x20
      - series: 'toolglass_records_lost_total'
        values: 0x10 4x30
    alert_rule_test:
      - eval_time: 13m
        alertname: ToolglassRecorderBehind
        exp_alerts: []
      - eval_time: 33m
        alertname: ToolglassRecorderBehind
        exp_alerts:
          - exp_labels: {severity: warning}
            exp_annotations:
              summary: Traffic flows, but it waits in the spool, and the other alerts cannot see it.
      - eval_time: 42m
        alertname: ToolglassRecorderBehind
        exp_alerts: []
      - eval_time: 55m
        alertname: ToolglassRecorderBehind
        exp_alerts:
          - exp_labels: {severity: warning}
            exp_annotations:
              summary: Traffic flows, but it waits in the spool, and the other alerts cannot see it.
      - eval_time: 5m
        alertname: ToolglassRecordsLost
        exp_alerts: []
      - eval_time: 13m
        alertname: ToolglassRecordsLost
        exp_alerts:
          - exp_labels: {severity: critical}
            exp_annotations:
              summary: The spool cannot be written, so exchanges are relayed and not recorded.
