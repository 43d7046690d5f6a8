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
