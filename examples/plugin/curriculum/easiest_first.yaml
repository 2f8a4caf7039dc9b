name: easiest_first
