image: nginxinc/nginx-unprivileged:1.27-alpine
replicas: 1
