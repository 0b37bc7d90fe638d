# Prometheus rules on the kubelet's own metrics, for real calls that fail while the plugin answers plugprobe.
# One tenant's bad volume or claim can look the same, so these are no ground for draining a node.
groups:
  - name: plugprobe-kubelet
    rules:
      # The codes that are left out blame the request. A call that hangs counts only after 2 minutes, and the kubelet
      # then waits up to 2 more. "for" is longer than the window, so that one failure is not enough.
      - alert: PlugprobeCsiCallsFailing
        expr: >-
          sum by (instance, node, driver_name, method_name) (increase(csi_operations_seconds_count{
            grpc_status_code!~"OK|NotFound|InvalidArgument|AlreadyExists|Unimplemented"}[10m])) > 0
          unless
          sum by (instance, node, driver_name, method_name) (increase(csi_operations_seconds_count{
            grpc_status_code="OK"}[10m])) > 0
        for: 15m
        # Longer than the window, so that one success does not end the alert.
        keep_firing_for: 12m
        labels: {severity: warning}
        annotations:
          summary: >-
            {{ $labels.method_name }} of {{ $labels.driver_name }} keeps failing on {{ or $labels.node $labels.instance }}
          runbook_url: docs/troubleshooting.md#csi-calls
      # The first time-out makes a new series, in which increase() sees no rise.
      - alert: PlugprobePrepareTimingOut
        expr: >-
          count by (instance, node, driver_name) (
            increase(dra_grpc_operations_duration_seconds_count{
              method_name=~".*/NodePrepareResources", grpc_status_code="DeadlineExceeded"}[10m]) > 0
            or (
              dra_grpc_operations_duration_seconds_count{
                method_name=~".*/NodePrepareResources", grpc_status_code="DeadlineExceeded"}
              unless dra_grpc_operations_duration_seconds_count offset 10m
              and on (job, instance) up offset 10m == 1))
        labels: {severity: warning}
        annotations:
          summary: "{{ $labels.driver_name }} did not prepare a claim in time on {{ or $labels.node $labels.instance }}"
          runbook_url: docs/troubleshooting.md#prepare-timeout
