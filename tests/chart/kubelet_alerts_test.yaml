# For "promtool test rules". One sample a minute; "_" is none. The e2e case kubelet-alerts has a real kubelet's series.
rule_files: [../../static/chart/plugprobe-node/files/kubelet-alerts.yaml]
tests:
  - name: only a driver whose calls keep failing, with none that passes, is named
    interval: 1m
    input_series:
      - series: 'csi_operations_seconds_count{node="a", driver_name="fails", method_name="Publish", grpc_status_code="Internal"}'
        values: 1+1x30
      - series: 'csi_operations_seconds_count{node="a", driver_name="fails", method_name="Publish", grpc_status_code="OK"}'
        values: 7x30
      - series: 'csi_operations_seconds_count{node="a", driver_name="hangs", method_name="Publish", grpc_status_code="DeadlineExceeded"}'
        values: 1x3 2x3 3x3 4x3 5x3 6x3
      - series: 'csi_operations_seconds_count{node="a", driver_name="failed-once", method_name="Publish", grpc_status_code="Internal"}'
        values: 1x2 2x27
      - series: 'csi_operations_seconds_count{node="a", driver_name="bad-volume", method_name="Publish", grpc_status_code="NotFound"}'
        values: 1+1x30
      - series: 'csi_operations_seconds_count{node="a", driver_name="mostly-works", method_name="Publish", grpc_status_code="Internal"}'
        values: 1+1x30
      - series: 'csi_operations_seconds_count{node="a", driver_name="mostly-works", method_name="Publish", grpc_status_code="OK"}'
        values: 1+1x30
    alert_rule_test:
      - {eval_time: 15m, alertname: PlugprobeCsiCallsFailing}
      - eval_time: 20m
        alertname: PlugprobeCsiCallsFailing
        exp_alerts:
          - exp_labels: {node: a, driver_name: fails, method_name: Publish, severity: warning}
            exp_annotations:
              summary: Publish of fails keeps failing on a
              runbook_url: docs/troubleshooting.md#csi-calls
          - exp_labels: {node: a, driver_name: hangs, method_name: Publish, severity: warning}
            exp_annotations:
              summary: Publish of hangs keeps failing on a
              runbook_url: docs/troubleshooting.md#csi-calls

  - name: one success does not end the alert, and a recovery does
    interval: 1m
    input_series:
      - series: 'csi_operations_seconds_count{node="a", driver_name="fails", method_name="Publish", grpc_status_code="Internal"}'
        values: 1+1x40 41x20
      - series: 'csi_operations_seconds_count{node="a", driver_name="fails", method_name="Publish", grpc_status_code="OK"}'
        values: 7x20 8x19 9+1x20
    alert_rule_test:
      - eval_time: 22m
        alertname: PlugprobeCsiCallsFailing
        exp_alerts: &fails
          - exp_labels: {node: a, driver_name: fails, method_name: Publish, severity: warning}
            exp_annotations:
              summary: Publish of fails keeps failing on a
              runbook_url: docs/troubleshooting.md#csi-calls
      - {eval_time: 35m, alertname: PlugprobeCsiCallsFailing, exp_alerts: *fails}
      - {eval_time: 55m, alertname: PlugprobeCsiCallsFailing}

  - name: a first time-out and a later one each fire, and an old count on a new target does not
    interval: 1m
    input_series:
      - {series: 'up{job="kubelet", instance="a"}', values: 1x50}
      - {series: 'up{job="kubelet", instance="b"}', values: _x12 1x38}
      - series: >-
          dra_grpc_operations_duration_seconds_count{job="kubelet", instance="a", driver_name="gpu",
          method_name="/v1.DRAPlugin/NodePrepareResources", grpc_status_code="DeadlineExceeded"}
        values: _x15 1x19 2x15
      - series: >-
          dra_grpc_operations_duration_seconds_count{job="kubelet", instance="b", driver_name="gpu",
          method_name="/v1.DRAPlugin/NodePrepareResources", grpc_status_code="DeadlineExceeded"}
        values: _x12 5x38
      - series: >-
          dra_grpc_operations_duration_seconds_count{job="kubelet", instance="a", driver_name="net",
          method_name="/v1.DRAPlugin/NodePrepareResources", grpc_status_code="OK"}
        values: 1+1x50
    alert_rule_test:
      - {eval_time: 14m, alertname: PlugprobePrepareTimingOut}
      - eval_time: 15m
        alertname: PlugprobePrepareTimingOut
        exp_alerts: &gpu
          - exp_labels: {instance: a, driver_name: gpu, severity: warning}
            exp_annotations:
              summary: gpu did not prepare a claim in time on a
              runbook_url: docs/troubleshooting.md#prepare-timeout
      - {eval_time: 30m, alertname: PlugprobePrepareTimingOut}
      - {eval_time: 36m, alertname: PlugprobePrepareTimingOut, exp_alerts: *gpu}
      - {eval_time: 50m, alertname: PlugprobePrepareTimingOut}
