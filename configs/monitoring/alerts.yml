groups:
  - name: tryst
    rules:
      - alert: TrystRunStalled
        expr: >
          tryst_run_id
          and tryst_run_active == 1
          and changes(tryst_run_rungs[2m]) == 0
          and changes(tryst_run_id[2m]) == 0
        for: 5m
        labels: {severity: warning}
        annotations:
          summary: 'Run {{ printf "%.0f" $value }} has taken no rung for minutes. An actor may be in an endless loop.'

      - alert: TrystNoLeader
        expr: absent(tryst_leader == 1)
        for: 1m
        labels: {severity: critical}
        annotations:
          summary: No coordinator leads, so every run waits. See `tryst status`.

      - alert: TrystNodeLost
        expr: sum(increase(tryst_nodes_lost_total[10m])) > 0
        labels: {severity: warning}
        annotations:
          summary: A node died, froze or was cut off. The leader's log names it.

      - alert: TrystNoReadyNode
        expr: max(tryst_nodes{state="ready"} and on (instance) tryst_leader == 1) == 0
        for: 1m
        labels: {severity: critical}
        annotations:
          summary: No node is ready, so every run waits. `tryst status` says why.

      # A long queue behind runs that go on is no fault.
      - alert: TrystQueueStuck
        expr: >
          max(tryst_runs_stuck) > 0
          or max(tryst_runs{state="queued"}) > 0 and max(tryst_runs{state="running"}) == 0
        for: 5m
        labels: {severity: warning}
        annotations:
          summary: Queued runs cannot start. `tryst runs` says what each waits for.

      - alert: TrystStoreFull
        expr: max by (limit) (tryst_store_full) == 1
        labels: {severity: critical}
        annotations:
          summary: 'The store has reached its {{ $labels.limit }}, and new runs are refused. See `tryst status`.'

      - alert: TrystStorageDown
        expr: tryst_storage_up == 0
        for: 1m
        labels: {severity: critical}
        annotations:
          summary: A coordinator cannot use the storage, and runs wait while it leads. `tryst status` says why.

      - alert: TrystCheckpointOverdue
        expr: max(tryst_runs_unsaved) > 0
        for: 15m
        labels: {severity: warning}
        annotations:
          summary: A run takes no checkpoints, so a fault would cost all its work since the last. See `tryst runs`.
