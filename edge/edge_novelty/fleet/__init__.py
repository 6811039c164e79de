"""Robots that share a site exchange findings and decisions through their MQTT broker."""
