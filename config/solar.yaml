# A solar plant. Each inverter publishes one value to a topic, as in solar/inv07/ac_power = 41.2,
# and one weather station publishes {"irradiance": 812, "air_temp": 24.1} to weather/roof.
fleets:
  inverters:
    topic: solar/{subsystem}/{field}
    target: ac_power
    target_type: number
    signals:
      ac_power: {bad: low, unit: kW}
    # Explain the output by the weather alone, and not by anything that a fault could move too.
    features: [irradiance, air_temp]
    sample: target # a row for each reading of ac_power
    shared:
      topic: weather/roof
    max_age:
      default: 15m
      irradiance: 2m # a cloud soon makes it wrong
    window: 7d
    retrain_every: 15m
    silent_after: 20h # inverters sleep through the night
