"""The providers' real SDKs, each reading one recorded answer from memory."""
