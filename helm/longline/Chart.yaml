apiVersion: v2
name: longline
description: A messaging server for chat and devices that does not lose messages
type: application
version: 0.1.0
appVersion: 0.1.0
# The pause before a stop uses the kubelet's own sleep, since the image has no shell.
kubeVersion: ">=1.30.0-0"
