# Example rules. They expect the admin listener to be scraped under the job name "hookbox".
groups:
  - name: hookbox
    rules:
      - alert: HookboxDown
        expr: up{job="hookbox"} == 0
        for: 2m
        labels: { severity: page }
        annotations:
          summary: hookbox does not answer, so webhooks may be lost. Run `systemctl status hookbox`.

      - alert: HookboxCannotStore
        expr: sum by (instance) (rate(hookbox_requests_total{result="unavailable"}[5m])) > 0
        for: 2m
        labels: { severity: page }
        annotations:
          summary: Webhooks are getting 503. Run `hookbox status`.

      - alert: HookboxDeadLetters
        expr: sum by (instance, destination) (hookbox_dead_letters) > 0
        labels: { severity: page }
        annotations:
          summary: "{{ $labels.destination }} has {{ $value }} dead letters. Run `hookbox list --dead`."

      - alert: HookboxBehind
        expr: hookbox_oldest_waiting_seconds > 900 unless hookbox_destination_paused == 1
        labels: { severity: page }
        annotations:
          summary: "A delivery to {{ $labels.destination }} has waited {{ $value | humanizeDuration }}."

      - alert: HookboxProblem
        expr: hookbox_problem{kind!~"delivery.dead|destination.behind"} == 1
        for: 5m
        labels: { severity: ticket }
        annotations:
          summary: "{{ $labels.kind }} {{ $labels.subject }}. Run `hookbox status`."

      - alert: HookboxWalGrowing
        expr: hookbox_wal_bytes > 512 * 1024 * 1024
        for: 15m
        labels: { severity: ticket }
        annotations:
          summary: The WAL is not being checkpointed. Look for a program that holds hookbox.db open.
