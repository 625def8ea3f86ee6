colour: white
replicas: 1000000
