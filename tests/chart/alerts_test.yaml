# For "promtool test rules". One sample a minute; "_" is none.
rule_files: [../../static/chart/plugprobe-node/files/alerts.yaml]
tests:
  - name: a plugin that crashes over and over, with a code that changes, and then recovers
    interval: 1m
    input_series:
      - {series: 'plugprobe_check_up{job="plugprobe-node", node="a", check="gpu"}', values: 1x4 0x4 1x4}
      - {series: 'plugprobe_check_up{job="plugprobe-node", node="b", check="gpu"}', values: 1x14}
      - series: 'plugprobe_check_failing{job="plugprobe-node", node="a", check="gpu", code="missing"}'
        values: _x5 1 stale 1 stale
      - series: 'plugprobe_check_failing{job="plugprobe-node", node="a", check="gpu", code="refused"}'
        values: _x6 1 stale 1 1 stale
    alert_rule_test:
      - {eval_time: 6m, alertname: PlugprobePluginFailing}
      - eval_time: 8m
        alertname: PlugprobePluginFailing
        exp_alerts:
          - exp_labels: {job: plugprobe-node, node: a, check: gpu, code: refused, severity: warning}
            exp_annotations:
              summary: "gpu has failed on a for 3 minutes: refused"
              runbook_url: docs/troubleshooting.md#refused
      - {eval_time: 10m, alertname: PlugprobePluginFailing}

  - name: a required plugin on a new node has three minutes to come up
    interval: 1m
    input_series:
      - {series: 'plugprobe_check_up{job="plugprobe-node", node="a", check="gpu"}', values: _x5 0x9}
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

  - name: busy is given longer
    interval: 1m
    input_series:
      - {series: 'plugprobe_check_up{job="plugprobe-node", node="a", check="gpu"}', values: 0x20}
      - {series: 'plugprobe_check_failing{job="plugprobe-node", node="a", check="gpu", code="busy"}', values: 1x20}
    alert_rule_test:
      - {eval_time: 14m, alertname: PlugprobePluginBusy}
      - {eval_time: 15m, alertname: PlugprobePluginFailing}
      - eval_time: 15m
        alertname: PlugprobePluginBusy
        exp_alerts:
          - exp_labels: {job: plugprobe-node, node: a, check: gpu, code: busy, severity: warning}
            exp_annotations:
              summary: gpu has been busy on a for 15 minutes
              runbook_url: docs/troubleshooting.md#busy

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
