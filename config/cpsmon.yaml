# A starting point. Only `topic` is required; docs/reference/configuration.md lists every key.
mqtt:
  url: mqtt://localhost:1883

http:
  listen: 127.0.0.1:9883

fleets:
  grid:
    topic: cps/{subsystem}/telemetry
    target: stabf       # without one, every numeric signal is compared with the peers'
    ignore: [stab]      # derived from the target, so it would give it away
    window: 1000        # rows per subsystem, or a span such as 7d
    retrain_every: 60s
