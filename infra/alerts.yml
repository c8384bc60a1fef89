# Prometheus alert rules. They expect the jobs of prometheus.yml; docs/monitoring.md says what to do about each.
groups:
  - name: dropmesh-nodes
    rules:
      - alert: DropmeshProcessDown
        expr: up{job=~"dropmesh.*"} == 0
        for: 2m
        labels: { severity: critical }
        annotations:
          summary: "{{ $labels.instance }} does not answer, or refuses the token"

      - alert: DropmeshStoreDown
        expr: dropmesh_store_up == 0
        for: 2m
        labels: { severity: critical }
        annotations:
          summary: "{{ $labels.instance }} cannot use its MongoDB"

      - alert: DropmeshBlobsAway
        expr: dropmesh_blobs_up == 0
        for: 2m
        labels: { severity: critical }
        annotations:
          summary: "{{ $labels.instance }} cannot use {{ $labels.target }}"

      - alert: DropmeshStoreFull
        expr: dropmesh_store_full == 1
        for: 2m
        labels: { severity: critical }
        annotations:
          summary: "{{ $labels.instance }} is below --min-free and refuses fragments"

      - alert: DropmeshStoreFillingUp
        expr: predict_linear(dropmesh_free_bytes[6h], 24 * 3600) < 0
        for: 1h
        labels: { severity: warning }
        annotations:
          summary: "At this rate the disk of {{ $labels.instance }} is full within a day"

      # The folder of --blobs is in dropmesh_free_bytes already.
      - alert: DropmeshColdFillingUp
        expr: predict_linear(dropmesh_blobs_free_bytes{role="cold"}[6h], 24 * 3600) < 0
        for: 1h
        labels: { severity: warning }
        annotations:
          summary: "At this rate {{ $labels.target }} of {{ $labels.instance }} is full within a day"

      # Written with `unless`, since a node that was never ticked has no age.
      - alert: DropmeshNoTicks
        expr: dropmesh_store_up == 1 unless dropmesh_last_tick_age_seconds < 300
        for: 5m
        labels: { severity: warning }
        annotations:
          summary: "No tick finishes on {{ $labels.instance }}"

      - alert: DropmeshPeerDown
        expr: dropmesh_peer_up == 0
        for: 5m
        labels: { severity: warning }
        annotations:
          summary: "Calls from {{ $labels.instance }} to {{ $labels.peer }} fail"

      - alert: DropmeshBacklogOld
        expr: dropmesh_backlog_age_seconds > 900
        for: 5m
        labels: { severity: warning }
        annotations:
          summary: "{{ $labels.peer }} is {{ $value | humanizeDuration }} behind {{ $labels.instance }}"

      - alert: DropmeshRequestsFailing
        expr: >
          sum by (job, instance) (rate(dropmesh_http_request_duration_seconds_count{status=~"5.."}[5m]))
          / sum by (job, instance) (rate(dropmesh_http_request_duration_seconds_count[5m])) > 0.1
        for: 15m
        labels: { severity: warning }
        annotations:
          summary: "{{ $value | humanizePercentage }} of the requests to {{ $labels.instance }} fail"

      # The findings of `dropmesh status`, but for the kinds that have an alert of their own.
      - alert: DropmeshProblem
        expr: dropmesh_problems{kind!~"peer|ticks|blobs-away|copies|damaged|conflict|parked|watcher-(error|stuck)"} > 0
        for: 5m
        labels: { severity: warning }
        annotations:
          summary: "{{ $labels.instance }} finds a problem of the kind {{ $labels.kind }}; dropmesh status names it"

  - name: dropmesh-files
    rules:
      # By age, since a busy node always has some files whose copies are on their way.
      - alert: DropmeshFilesShortOfCopies
        expr: dropmesh_files_short_age_seconds > 1500
        for: 5m
        labels: { severity: critical }
        annotations:
          summary: "A file stored on {{ $labels.instance }} {{ $value | humanizeDuration }} ago is on too few nodes"

      - alert: DropmeshFilesDamaged
        expr: dropmesh_files_damaged > 0
        for: 15m
        labels: { severity: critical }
        annotations:
          summary: "{{ $value }} damaged files on {{ $labels.instance }} are not being repaired"

      - alert: DropmeshFilesConflict
        expr: dropmesh_files_conflicting > 0
        for: 15m
        labels: { severity: warning }
        annotations:
          summary: "{{ $labels.instance }} and a peer hold different bytes for {{ $value }} files"

  # A watcher reports to every node, so these are taken across the nodes.
  - name: dropmesh-producers
    rules:
      # A watcher that was retired stops alerting after a week.
      - alert: DropmeshProducerSilent
        expr: min by (job, producer) (dropmesh_producer_report_age_seconds) > 600 < 7 * 86400
        for: 5m
        labels: { severity: warning }
        annotations:
          summary: "No node has heard from {{ $labels.producer }} for {{ $value | humanizeDuration }}"

      - alert: DropmeshFilesStuck
        expr: max by (job, producer) (dropmesh_producer_files{state="stuck"}) > 0
        for: 15m
        labels: { severity: warning }
        annotations:
          summary: "{{ $value }} files are stuck at {{ $labels.producer }}"

      - alert: DropmeshFolderUnusable
        expr: max by (job, producer) (dropmesh_producer_error) == 1
        for: 5m
        labels: { severity: critical }
        annotations:
          summary: "{{ $labels.producer }} cannot use its drop folder"

      - alert: DropmeshDropDiskLow
        expr: dropmesh_watcher_free_bytes / dropmesh_watcher_disk_bytes < 0.1
        for: 15m
        labels: { severity: warning }
        annotations:
          summary: "The drop disk of {{ $labels.instance }} has {{ $value | humanizePercentage }} left"

  - name: dropmesh-outbox
    rules:
      - alert: DropmeshMessagesParked
        expr: dropmesh_outbox_parked > 0
        for: 5m
        labels: { severity: warning }
        annotations:
          summary: "{{ $labels.instance }} has parked {{ $value }} messages for {{ $labels.target }}"

      - alert: DropmeshOutboxStuck
        expr: min_over_time(dropmesh_outbox_waiting[15m]) > 0 and delta(dropmesh_outbox_waiting[15m]) >= 0
        for: 30m
        labels: { severity: warning }
        annotations:
          summary: "{{ $labels.target }} does not keep up with the outbox of {{ $labels.instance }}"
