"""The network whose embedding the `default` recipe uses. Only this package needs PyTorch."""
