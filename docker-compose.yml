name: facetrack

services:
  proxy:
    image: nginxinc/nginx-unprivileged:1.28-alpine
    ports:
      - "${FACETRACK_PUBLISH:-127.0.0.1:8000}:8080"
    volumes:
      - ./docker/nginx.conf:/etc/nginx/nginx.conf:ro
    networks: [front]
    depends_on:
      facetrack:
        condition: service_healthy
    restart: unless-stopped

  facetrack:
    build: .
    deploy:
      replicas: ${FACETRACK_REPLICAS:-2}
    env_file:
      - path: .env
        required: false
    environment:
      FACETRACK_REDIS_URL: redis://redis:6379
      FACETRACK_API_KEY: ${FACETRACK_API_KEY:-}
    volumes:
      - key:/var/lib/facetrack
    networks: [front, store]
    depends_on:
      redis:
        condition: service_healthy
    cap_drop: [ALL]
    security_opt: ["no-new-privileges:true"]
    stop_grace_period: 15s
    restart: unless-stopped

  redis:
    image: redis:7.4-alpine
    command: [redis-server, /etc/redis/redis.conf]
    volumes:
      - ./docker/redis.conf:/etc/redis/redis.conf:ro
      - sessions:/data
    networks: [store]
    healthcheck:
      test: [CMD, redis-cli, ping]
      interval: 5s
    restart: unless-stopped

networks:
  front:
  store:
    internal: true

volumes:
  key:
  sessions:
