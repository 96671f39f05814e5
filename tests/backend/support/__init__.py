"""What the tests share: Longline's processes, its clients, and stand-ins for an app's backend."""
