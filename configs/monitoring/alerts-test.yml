# promtool test rules alerts-test.yml
rule_files: [alerts.yml]

tests:
  # Slot 0 stalls. Slot 1 goes on, slot 2 has ended, and slot 3 has one short run after another.
  - interval: 30s
    input_series:
      - {series: 'tryst_run_id{slot="0"}', values: 7x30}
      - {series: 'tryst_run_active{slot="0"}', values: 1x30}
      - {series: 'tryst_run_rungs{slot="0"}', values: 0+5x4 20x25}
      - {series: 'tryst_run_id{slot="1"}', values: 8x30}
      - {series: 'tryst_run_active{slot="1"}', values: 1x30}
      - {series: 'tryst_run_rungs{slot="1"}', values: 0+1x30}
      - {series: 'tryst_run_id{slot="2"}', values: 9x30}
      - {series: 'tryst_run_active{slot="2"}', values: 0x30}
      - {series: 'tryst_run_rungs{slot="2"}', values: 4x30}
      - {series: 'tryst_run_id{slot="3"}', values: 10+1x30}
      - {series: 'tryst_run_active{slot="3"}', values: 1x30}
      - {series: 'tryst_run_rungs{slot="3"}', values: 0x30}
    alert_rule_test:
      - {eval_time: 7m, alertname: TrystRunStalled}
      - eval_time: 12m
        alertname: TrystRunStalled
        exp_alerts:
          - exp_labels: {severity: warning, slot: "0"}
            exp_annotations:
              summary: Run 7 has taken no rung for minutes. An actor may be in an endless loop.

  # The lead passes from a to b. Then b dies, and a does not take over.
  - interval: 30s
    input_series:
      - {series: 'tryst_leader{instance="a"}', values: 1x3 0x20}
      - {series: 'tryst_leader{instance="b"}', values: 0x4 1x6 stale}
    alert_rule_test:
      - {eval_time: 2m, alertname: TrystNoLeader}
      - {eval_time: 4m, alertname: TrystNoLeader}
      - eval_time: 8m
        alertname: TrystNoLeader
        exp_alerts:
          - exp_labels: {severity: critical}
            exp_annotations:
              summary: No coordinator leads, so every run waits. See `tryst status`.

  - interval: 1m
    input_series:
      - {series: tryst_nodes_lost_total, values: 0x4 1x20}
    alert_rule_test:
      - {eval_time: 4m, alertname: TrystNodeLost}
      - eval_time: 6m
        alertname: TrystNodeLost
        exp_alerts:
          - exp_labels: {severity: warning}
            exp_annotations:
              summary: A node died, froze or was cut off. The leader's log names it.
      - {eval_time: 20m, alertname: TrystNodeLost}
