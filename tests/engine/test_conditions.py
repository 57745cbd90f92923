"""Silence and sensors: the conditions that are not drift."""

from tests.support.plant import Plant, pump, silent


def with_reading(**readings):
    return lambda rng: pump(rng) | readings


def test_a_silent_subsystem_is_an_alert_of_its_own_kind():
    plant = Plant(4).run(2).run(3, p3=silent)
    assert (plant.told, plant.states["p3"]) == ([("silent", "p3", "firing")], "silent")
    assert "p3" not in plant.report.pairs
    assert plant.run(1).told[1:] == [("silent", "p3", "resolved")]


def test_a_whole_fleets_silence_is_one_alert():
    plant = Plant(4).run(2)
    plant.run(6, **dict.fromkeys(plant.names, silent))
    assert plant.told == [("no_data", None, "firing")]
    assert set(plant.states.values()) == {"silent"}
    plant.run(1, rows=5, p2=silent, p3=silent, p4=silent).run(1)
    assert plant.told[1:] == [("no_data", None, "resolved")]


def test_a_pause_that_is_a_habit_stops_being_silence():
    plant = Plant(3, window=50)
    for _ in range(4):
        plant.run(1).run(4, p1=silent)
    assert [status for _, _, status in plant.told] == ["firing", "resolved"] * 2


def test_a_stuck_sensor_that_does_not_matter_is_only_a_sensor_alert():
    plant = Plant().run(3).run(6, p1=with_reading(hum=0.25))
    assert plant.told == [("sensor", "p1", "firing")]
    assert plant.alerts[0].summary == "subsystem p1: hum is stuck"
    assert plant.run(1).told[1:] == [("sensor", "p1", "resolved")]


def test_a_stuck_sensor_that_changes_the_behaviour_fires_both_kinds():
    plant = Plant().run(3).run(4, p1=with_reading(load=-777))
    assert plant.told == [("drift", "p1", "firing"), ("sensor", "p1", "firing")]
    assert plant.alerts[0].explanation.features[0].feature == "load"


def test_a_vanished_sensor_is_no_drift():
    plant = Plant().run(3).run(6, p1=with_reading(load=None))
    assert plant.told == [("sensor", "p1", "firing")]
    assert plant.report.subsystems["p1"].sensors == {"load": "vanished"}


def test_a_sensor_that_was_never_there_has_not_vanished():
    assert Plant().run(5, p1=with_reading(room=None)).told == []


def test_sensors_that_rest_across_the_fleet_are_not_stuck():
    plant = Plant(4).run(2)
    assert plant.run(3, **dict.fromkeys(plant.names, with_reading(hum=0))).told == []
