# For "promtool test rules". One sample a minute; "_" is none.
rule_files: [../../static/chart/plugprobe-node/files/alerts.yaml]
tests:
  - name: a plugin that crashes over and over, with a code that changes, and then recovers
    interval: 1m
    input_series:
      - series: 'plugprobe_check_failing{job="plugprobe-node", node="a", check="gpu", code="missing"}'
        values: _x5 1 stale
      - series: 'plugprobe_check_failing{job="plugprobe-node", node="a", check="gpu", code="refused"}'
        values: _x6 1 1 1 1 stale
    alert_rule_test:
      - {eval_time: 7m, alertname: PlugprobePluginFailing}
      - eval_time: 8m
        alertname: PlugprobePluginFailing
        exp_alerts: &refused
          - exp_labels: {job: plugprobe-node, node: a, check: gpu, code: refused, severity: warning}
            exp_annotations:
              summary: "gpu has failed on a for 3 minutes: refused"
              runbook_url: docs/troubleshooting.md#refused
      - {eval_time: 14m, alertname: PlugprobePluginFailing, exp_alerts: *refused}
      - {eval_time: 16m, alertname: PlugprobePluginFailing}

  - name: a plugin that is down for 80 s in every 90 fires, and its brief passes end nothing
    interval: 10s
    input_series:
      - series: 'plugprobe_check_failing{job="plugprobe-node", node="a", check="gpu", code="refused"}'
        values: 1x7 stale 1x7 stale 1x7 stale 1x7 stale 1x7 stale 1x7 stale 1x7 stale
    alert_rule_test:
      - {eval_time: 4m, alertname: PlugprobePluginFailing, exp_alerts: *refused}
      - {eval_time: 6m, alertname: PlugprobePluginFailing, exp_alerts: *refused}
      - {eval_time: 9m, alertname: PlugprobePluginFailing, exp_alerts: *refused}

  - name: two rollouts that each lack a pod for a minute are no outage
    interval: 1m
    input_series:
      - series: 'plugprobe_check_failing{job="plugprobe-node", node="a", check="daemonset/infra/gpu", code="missing"}'
        values: _ 1 stale _ 1 stale
    alert_rule_test:
      - {eval_time: 4m, alertname: PlugprobePluginFailing}
      - {eval_time: 5m, alertname: PlugprobePluginFailing}

  - name: a required plugin on a new node has three minutes to come up
    interval: 1m
    input_series:
      - {series: 'plugprobe_check_failing{job="plugprobe-node", node="a", check="gpu", code="missing"}', values: _x5 1x9}
    alert_rule_test:
      - {eval_time: 7m, alertname: PlugprobePluginFailing}
      - eval_time: 8m
        alertname: PlugprobePluginFailing
        exp_alerts:
          - exp_labels: {job: plugprobe-node, node: a, check: gpu, code: missing, severity: warning}
            exp_annotations:
              summary: "gpu has failed on a for 3 minutes: missing"
              runbook_url: docs/troubleshooting.md#missing

  - name: busy is given longer, and one pass does not end it
    interval: 1m
    input_series:
      - {series: 'plugprobe_check_failing{job="plugprobe-node", node="a", check="gpu", code="busy"}', values: 1x16 stale 1x10}
    alert_rule_test:
      - {eval_time: 14m, alertname: PlugprobePluginBusy}
      - {eval_time: 15m, alertname: PlugprobePluginFailing}
      - eval_time: 15m
        alertname: PlugprobePluginBusy
        exp_alerts: &busy
          - exp_labels: {job: plugprobe-node, node: a, check: gpu, code: busy, severity: warning}
            exp_annotations:
              summary: gpu has been busy on a for 15 minutes
              runbook_url: docs/troubleshooting.md#busy
      - {eval_time: 17m, alertname: PlugprobePluginBusy, exp_alerts: *busy}
      - {eval_time: 23m, alertname: PlugprobePluginBusy, exp_alerts: *busy}

  - name: evidence that stays unknown
    interval: 1m
    input_series:
      - {series: 'plugprobe_check_unknown{job="plugprobe-node", node="a", check="gpu"}', values: 1x30}
      - {series: 'plugprobe_check_unknown{job="plugprobe-node", node="b", check="gpu"}', values: 1x9 0x20}
    alert_rule_test:
      - {eval_time: 29m, alertname: PlugprobeEvidenceUnknown}
      - eval_time: 30m
        alertname: PlugprobeEvidenceUnknown
        exp_alerts:
          - exp_labels: {job: plugprobe-node, node: a, check: gpu, severity: info}
            exp_annotations:
              summary: It is not known whether the kubelet on a can use gpu
              runbook_url: docs/troubleshooting.md#unknown

  - name: a pod that cannot be scraped
    interval: 1m
    input_series:
      - {series: 'up{job="plugprobe-node", node="a"}', values: 0x10}
      - {series: 'up{job="another", node="a"}', values: 0x10}
    alert_rule_test:
      - {eval_time: 9m, alertname: PlugprobeDown}
      - eval_time: 10m
        alertname: PlugprobeDown
        exp_alerts:
          - exp_labels: {job: plugprobe-node, node: a, severity: warning}
            exp_annotations:
              summary: Nobody has watched the plugins of a for 10 minutes
              runbook_url: docs/troubleshooting.md#down

  - name: gpu goes from one node, disk is uninstalled, a plugin's pod is replaced, and node c goes
    interval: 1m
    input_series:
      - {series: 'up{job="plugprobe-node", node="a"}', values: 1x400}
      - {series: 'up{job="plugprobe-node", node="b"}', values: 1x400}
      - {series: 'up{job="plugprobe-node", node="c"}', values: 1x4 stale}
      - {series: 'plugprobe_check_up{job="plugprobe-node", node="a", check="gpu"}', values: 1x4 stale}
      - {series: 'plugprobe_check_info{job="plugprobe-node", node="a", check="gpu"}', values: 1x4 stale}
      - {series: 'plugprobe_check_up{job="plugprobe-node", node="b", check="gpu"}', values: 1x400}
      - {series: 'plugprobe_check_info{job="plugprobe-node", node="b", check="gpu"}', values: 1x400}
      - {series: 'plugprobe_check_up{job="plugprobe-node", node="c", check="gpu"}', values: 1x4 stale}
      - {series: 'plugprobe_check_info{job="plugprobe-node", node="c", check="gpu"}', values: 1x4 stale}
      - {series: 'plugprobe_check_up{job="plugprobe-node", node="a", check="disk"}', values: 1x4 stale}
      - {series: 'plugprobe_check_info{job="plugprobe-node", node="a", check="disk"}', values: 1x4 stale}
      - {series: 'plugprobe_check_up{job="plugprobe-node", node="b", check="disk"}', values: 1x8 stale}
      - {series: 'plugprobe_check_info{job="plugprobe-node", node="b", check="disk"}', values: 1x8 stale}
      - {series: 'plugprobe_check_up{job="plugprobe-node", node="a", check="pod/infra/gpu-0"}', values: 1x4 stale}
      - {series: 'plugprobe_check_up{job="plugprobe-node", node="b", check="pod/infra/gpu-0"}', values: _x5 1x30}
    alert_rule_test:
      - {eval_time: 14m, alertname: PlugprobePluginVanished}
      - eval_time: 15m
        alertname: PlugprobePluginVanished
        exp_alerts: &vanished
          - exp_labels: {node: a, check: gpu, severity: warning}
            exp_annotations:
              summary: gpu has gone from a, and other nodes still have it
              runbook_url: docs/troubleshooting.md#vanished
      - {eval_time: 6h, alertname: PlugprobePluginVanished, exp_alerts: *vanished}
      - {eval_time: 6h15m, alertname: PlugprobePluginVanished}

  - name: a restart of plugprobe does not hide a plugin that has gone, and its return ends the alert
    interval: 1m
    input_series:
      - {series: 'up{job="plugprobe-node", node="a", pod="old"}', values: 1x4 stale}
      - {series: 'up{job="plugprobe-node", node="a", pod="new"}', values: _x5 1x20}
      - {series: 'plugprobe_check_info{job="plugprobe-node", node="a", pod="old", check="gpu"}', values: 1x4 stale}
      - {series: 'plugprobe_check_up{job="plugprobe-node", node="a", pod="new", check="gpu"}', values: _x20 1x5}
      - {series: 'plugprobe_check_up{job="plugprobe-node", node="b", check="gpu"}', values: 1x25}
    alert_rule_test:
      - {eval_time: 19m, alertname: PlugprobePluginVanished, exp_alerts: *vanished}
      - {eval_time: 25m, alertname: PlugprobePluginVanished}

  - name: of six nodes, one is watched and one is not; the others run Windows, are down, are Fargate's or are virtual
    interval: 1m
    input_series:
      - {series: 'up{job="plugprobe-node", node="a"}', values: 1x20}
      - {series: 'kube_node_info{node="a", os_image="Debian"}', values: 1x20}
      - {series: 'kube_node_info{node="b", os_image="Debian"}', values: 1x20}
      - {series: 'kube_node_info{node="c", os_image="Windows Server 2022 Datacenter"}', values: 1x20}
      - {series: 'kube_node_info{node="d", os_image="Debian"}', values: 1x20}
      - {series: 'kube_node_info{node="e", os_image="Amazon Linux 2"}', values: 1x20}
      - {series: 'kube_node_info{node="f", os_image=""}', values: 1x20}
      - {series: 'kube_node_spec_taint{node="e", key="eks.amazonaws.com/compute-type", value="fargate"}', values: 1x20}
      - {series: 'kube_node_spec_taint{node="f", key="virtual-kubelet.io/provider", value="azure"}', values: 1x20}
      - {series: 'kube_node_status_condition{node="e", condition="Ready", status="true"}', values: 1x20}
      - {series: 'kube_node_status_condition{node="f", condition="Ready", status="true"}', values: 1x20}
      - {series: 'kube_node_status_condition{node="a", condition="Ready", status="true"}', values: 1x20}
      - {series: 'kube_node_status_condition{node="b", condition="Ready", status="true"}', values: 1x20}
      - {series: 'kube_node_status_condition{node="c", condition="Ready", status="true"}', values: 1x20}
      - {series: 'kube_node_status_condition{node="d", condition="Ready", status="true"}', values: 0x20}
    alert_rule_test:
      - {eval_time: 14m, alertname: PlugprobeNoPod}
      - eval_time: 15m
        alertname: PlugprobeNoPod
        exp_alerts:
          - exp_labels: {node: b, severity: warning}
            exp_annotations:
              summary: b has had no plugprobe pod for 15 minutes
              runbook_url: docs/troubleshooting.md#no-pod

  - name: checks that no longer run
    interval: 1m
    input_series:
      - {series: 'plugprobe_check_last_run_timestamp_seconds{job="plugprobe-node", node="a", check="gpu"}', values: 0x25}
      - {series: 'plugprobe_check_last_run_timestamp_seconds{job="plugprobe-node", node="b", check="gpu"}', values: 0+60x25}
    alert_rule_test:
      - {eval_time: 20m, alertname: PlugprobeHeartbeatOld}
      - eval_time: 21m
        alertname: PlugprobeHeartbeatOld
        exp_alerts: &old
          - exp_labels: {node: a, severity: warning}
            exp_annotations:
              summary: What plugprobe says of a is over 20 minutes old
              runbook_url: docs/troubleshooting.md#heartbeat

  - name: a condition that is no longer written, though the checks run
    interval: 1m
    input_series:
      - {series: 'plugprobe_check_last_run_timestamp_seconds{job="plugprobe-node", node="a", check="gpu"}', values: 0+60x25}
      - {series: 'plugprobe_condition_heartbeat_timestamp_seconds{job="plugprobe-node", node="a"}', values: 0x25}
      - {series: 'plugprobe_condition_heartbeat_timestamp_seconds{job="plugprobe-node", node="b"}', values: 0x9 600x9 1200x5}
    alert_rule_test:
      - {eval_time: 20m, alertname: PlugprobeHeartbeatOld}
      - {eval_time: 21m, alertname: PlugprobeHeartbeatOld, exp_alerts: *old}
