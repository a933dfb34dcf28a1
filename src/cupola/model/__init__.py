"""Frozen values that describe a build. Nothing here touches the machine."""
