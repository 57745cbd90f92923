"""The daemon's core inside the test's process, fed by hand in place of a broker."""

import json

from paho.mqtt.client import MQTTMessage

from cpsmon.config.orders import OrderRequest
from cpsmon.config.root import Config
from cpsmon.daemon.control import Control
from cpsmon.daemon.core import Core
from cpsmon.engine.cycle.analysis import analyse
from tests.support.daemon import GRID


def config_in(folder, limits=None, **fleet):
    return Config(state_dir=folder, limits=limits or {}, fleets={"grid": GRID | fleet})


def message(subsystem, content, packet_id=1, dup=False, retain=False):
    made = MQTTMessage(packet_id, f"cps/{subsystem}/telemetry".encode())
    made.payload, made.qos, made.dup, made.retain = json.dumps(content).encode(), 1, dup, retain
    return made


class HandFed(Core):
    @property
    def fleet(self):
        return self.watches["grid"].fleet

    def alerts(self):
        return [alert for _, alert in self.store.alerts]

    def ranking(self, fleet):
        return list(self.record(fleet).ranking())

    def incidents(self, fleet="grid"):
        return self.record(fleet).incidents()

    def order(self, action, *subsystems, **keys):
        request = OrderRequest.model_validate({"action": action, "subsystems": subsystems} | keys)
        return Control(self, lambda: None).obey(request, "command")

    def send(self, *arguments, **options):
        with self.changing():
            self.take([message(*arguments, **options)])

    def cycle(self):
        with self.changing():
            frozen = self.fleet.freeze(self.clock.now(), 0)
            self.watches["grid"].conclude(frozen, analyse(frozen.snapshot), 0, 0)

    def restarted(self, config=None):
        self.close()
        return HandFed(config or self.config)
