# Every question once an epoch.
name: uniform
shuffle: ${data.shuffle}
