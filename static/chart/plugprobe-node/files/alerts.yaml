# Rules for the node DaemonSet. They need Prometheus 2.42, and the labels job="plugprobe-node" and node on its targets.
# keep_firing_for keeps one brief pass from ending an alert.
groups:
  - name: plugprobe
    rules:
      # It has failed for 3 of the last 5 minutes, and the code is its commonest. A "for" would start over at each brief
      # pass of a crashing plugin, and at each change of its code.
      - alert: PlugprobePluginFailing
        expr: >-
          topk by (node, check) (1, count_over_time((plugprobe_check_failing{job="plugprobe-node", code!="busy"} == 1)[5m:15s]))
          and on (node, check)
          count_over_time((max by (node, check) (plugprobe_check_failing{job="plugprobe-node", code!="busy"}) == 1)[5m:15s]) > 12
        keep_firing_for: 3m
        labels: {severity: warning}
        annotations:
          summary: "{{ $labels.check }} has failed on {{ $labels.node }} for 3 minutes: {{ $labels.code }}"
          runbook_url: "docs/troubleshooting.md#{{ $labels.code }}"
      - alert: PlugprobePluginBusy
        expr: plugprobe_check_failing{job="plugprobe-node", code="busy"} == 1
        for: 15m
        keep_firing_for: 5m
        labels: {severity: warning}
        annotations:
          summary: "{{ $labels.check }} has been busy on {{ $labels.node }} for 15 minutes"
          runbook_url: docs/troubleshooting.md#busy
      - alert: PlugprobeEvidenceUnknown
        expr: plugprobe_check_unknown{job="plugprobe-node"} == 1
        for: 30m
        keep_firing_for: 5m
        labels: {severity: info}
        annotations:
          summary: "It is not known whether the kubelet on {{ $labels.node }} can use {{ $labels.check }}"
          runbook_url: docs/troubleshooting.md#unknown
      - alert: PlugprobeDown
        expr: up{job="plugprobe-node"} == 0
        for: 10m
        keep_firing_for: 5m
        labels: {severity: warning}
        annotations:
          summary: "Nobody has watched the plugins of {{ $labels.node }} for 10 minutes"
          runbook_url: docs/troubleshooting.md#down
      # Without the API server, a plugin whose socket has gone looks uninstalled. The other nodes show that it is not.
      - alert: PlugprobePluginVanished
        expr: >-
          max by (node, check) (max_over_time(plugprobe_check_info{job="plugprobe-node"}[6h]))
          unless on (node, check) plugprobe_check_up{job="plugprobe-node"}
          and on (node) up{job="plugprobe-node"} == 1
          and on (check) plugprobe_check_up{job="plugprobe-node"}
        for: 10m
        keep_firing_for: 5m
        labels: {severity: warning}
        annotations:
          summary: "{{ $labels.check }} has gone from {{ $labels.node }}, and other nodes still have it"
          runbook_url: docs/troubleshooting.md#vanished
      # Needs kube-state-metrics. Lines two to four say which nodes should have a pod.
      - alert: PlugprobeNoPod
        expr: >-
          max by (node) (kube_node_status_condition{condition="Ready", status="true"}) == 1
          and on (node) kube_node_info{os_image!~"Windows.*"}
          unless on (node) kube_node_spec_taint{key="eks.amazonaws.com/compute-type", value="fargate"}
          unless on (node) kube_node_spec_taint{key="virtual-kubelet.io/provider"}
          unless on (node) up{job="plugprobe-node"}
        for: 15m
        keep_firing_for: 5m
        labels: {severity: warning}
        annotations:
          summary: "{{ $labels.node }} has had no plugprobe pod for 15 minutes"
          runbook_url: docs/troubleshooting.md#no-pod
      # The checks have stopped, or the Node's condition cannot be written. That is due every 5 to 10 minutes.
      - alert: PlugprobeHeartbeatOld
        expr: >-
          time() - max by (node) (plugprobe_check_last_run_timestamp_seconds{job="plugprobe-node"}) > 20 * 60
          or time() - max by (node) (plugprobe_condition_heartbeat_timestamp_seconds{job="plugprobe-node"}) > 20 * 60
        labels: {severity: warning}
        annotations:
          summary: "What plugprobe says of {{ $labels.node }} is over 20 minutes old"
          runbook_url: docs/troubleshooting.md#heartbeat
