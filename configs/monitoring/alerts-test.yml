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

  # The leader a dies with the last node. Its successor b counts the loss, and a new node comes later.
  - interval: 1m
    input_series:
      - {series: 'tryst_leader{instance="a"}', values: 1x4 stale}
      - {series: 'tryst_nodes{instance="a",state="ready"}', values: 1x4 stale}
      - {series: 'tryst_nodes_lost_total{instance="a"}', values: 0x4 stale}
      - {series: 'tryst_leader{instance="b"}', values: 0x4 1x10}
      - {series: 'tryst_nodes{instance="b",state="ready"}', values: _ _ _ _ _ 0x4 1x5}
      - {series: 'tryst_nodes_lost_total{instance="b"}', values: 0x4 1x10}
    alert_rule_test:
      - {eval_time: 5m, alertname: TrystNoReadyNode}
      - eval_time: 7m
        alertname: TrystNoReadyNode
        exp_alerts:
          - exp_labels: {severity: critical}
            exp_annotations:
              summary: No node is ready, so every run waits. `tryst status` says why.
      - eval_time: 7m
        alertname: TrystNodeLost
        exp_alerts:
          - exp_labels: {severity: warning}
            exp_annotations:
              summary: A node died, froze or was cut off. The leader's log names it.
      - {eval_time: 11m, alertname: TrystNoReadyNode}

  # For ten minutes each: a queue behind running runs, a run that lacks nodes, the first again, and no run running.
  - interval: 1m
    input_series:
      - {series: 'tryst_runs{state="queued"}', values: 5x39}
      - {series: 'tryst_runs{state="running"}', values: 2x29 0x9}
      - {series: tryst_runs_stuck, values: 0x9 1x9 0x19}
    alert_rule_test:
      - {eval_time: 9m, alertname: TrystQueueStuck}
      - {eval_time: 13m, alertname: TrystQueueStuck}
      - eval_time: 16m
        alertname: TrystQueueStuck
        exp_alerts: &stuck
          - exp_labels: {severity: warning}
            exp_annotations:
              summary: Queued runs cannot start. `tryst runs` says what each waits for.
      - {eval_time: 29m, alertname: TrystQueueStuck}
      - {eval_time: 36m, alertname: TrystQueueStuck, exp_alerts: *stuck}

  # Both coordinators see that etcd is full, which makes one alert.
  - interval: 1m
    input_series:
      - {series: 'tryst_store_full{instance="a",limit="quota"}', values: 0x2 1x2 0x2}
      - {series: 'tryst_store_full{instance="b",limit="quota"}', values: 0x2 1x2 0x2}
      - {series: 'tryst_store_full{instance="a",limit="keep_size"}', values: 0x8}
    alert_rule_test:
      - {eval_time: 2m, alertname: TrystStoreFull}
      - eval_time: 3m
        alertname: TrystStoreFull
        exp_alerts:
          - exp_labels: {severity: critical, limit: quota}
            exp_annotations:
              summary: The store has reached its quota, and new runs are refused. See `tryst status`.
      - {eval_time: 6m, alertname: TrystStoreFull}

  - interval: 1m
    input_series:
      - {series: 'tryst_storage_up{instance="a"}', values: 1 0 1 0x3 1x15}
      - {series: tryst_runs_unsaved, values: 0 1x18 0}
    alert_rule_test:
      - {eval_time: 1m, alertname: TrystStorageDown}
      - eval_time: 5m
        alertname: TrystStorageDown
        exp_alerts:
          - exp_labels: {severity: critical, instance: a}
            exp_annotations:
              summary: A coordinator cannot use the storage, and runs wait while it leads. `tryst status` says why.
      - {eval_time: 10m, alertname: TrystCheckpointOverdue}
      - eval_time: 17m
        alertname: TrystCheckpointOverdue
        exp_alerts:
          - exp_labels: {severity: warning}
            exp_annotations:
              summary: A run takes no checkpoints, so a fault would cost all its work since the last. See `tryst runs`.
