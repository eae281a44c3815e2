# Label Studio, PostgreSQL, Redis, the backend and a worker. docs/scaling.md says how to start it.
name: aicl

x-aicl-environment: &aicl-environment
  LABEL_STUDIO_URL: http://label-studio:8080
  LABEL_STUDIO_API_KEY: ${LABEL_STUDIO_API_KEY:?run `make .env EMAIL=you@example.org`}
  AICL_BROWSER_URL: ${LABEL_STUDIO_HOST:-http://localhost:8080}
  AICL_DATABASE_URL: postgresql://aicl:${AICL_DATABASE_PASSWORD:?}@postgres:5432/aicl
  AICL_REDIS_URL: redis://:${REDIS_PASSWORD:?}@redis:6379
  AICL_LOG_FORMAT: json
  # These are passed on if .env sets them.
  AICL_DEVICE:
  AICL_ENCODERS:
  AICL_IMAGE_HOSTS:
  AICL_THUMBNAIL_MB:
  AICL_LMM:
  AICL_LMM_URL:
  AICL_LMM_PRICE:
  AICL_LMM_CONCURRENCY:
  AICL_LMM_RATE:
  AICL_LMM_TIMEOUT:
  AICL_MAX_SPEND:
  AICL_MAX_REQUESTS:
  ANTHROPIC_API_KEY:
  AWS_BEARER_TOKEN_BEDROCK:
  AWS_REGION:
  AZURE_OPENAI_API_KEY:
  GEMINI_API_KEY:
  GOOGLE_APPLICATION_CREDENTIALS:
  GOOGLE_CLOUD_LOCATION:
  GOOGLE_CLOUD_PROJECT:
  HF_HUB_OFFLINE:
  OLLAMA_API_KEY:
  OPENAI_API_KEY:

x-worker: &worker
  build: .
  environment: *aicl-environment
  volumes: [models:/data/models]
  networks: [data]
  restart: unless-stopped
  depends_on:
    backend: { condition: service_healthy }
  healthcheck:
    test: [CMD-SHELL, 'find "$$AICL_HOME/alive" -mmin -1 | grep -q .']
    start_period: 60s

services:
  label-studio:
    image: heartexlabs/label-studio:1.23.2
    command: [label-studio, start, --no-browser, --enable-legacy-api-token, --internal-host, 0.0.0.0, --port, "8080"]
    environment:
      LABEL_STUDIO_HOST: ${LABEL_STUDIO_HOST:-http://localhost:8080}
      LABEL_STUDIO_USERNAME: ${LABEL_STUDIO_USERNAME:?}
      LABEL_STUDIO_PASSWORD: ${LABEL_STUDIO_PASSWORD:?}
      LABEL_STUDIO_USER_TOKEN: ${LABEL_STUDIO_API_KEY:?}
      DISABLE_SIGNUP_WITHOUT_LINK: "true"
      DJANGO_DB: default
      POSTGRE_HOST: postgres
      POSTGRE_PORT: "5432"
      POSTGRE_NAME: label_studio
      POSTGRE_USER: label_studio
      POSTGRE_PASSWORD: ${LABEL_STUDIO_DATABASE_PASSWORD:?}
      COLLECT_ANALYTICS: "false"
      LATEST_VERSION_CHECK: "false"
      SENTRY_DSN: ""
      FRONTEND_SENTRY_DSN: ""
      # The address guard stays on. It bans all that it would by default, but for the backend's 198.51.100.10.
      USE_DEFAULT_BANNED_SUBNETS: "false"
      USER_ADDITIONAL_BANNED_SUBNETS: "\
        0.0.0.0/8,10.0.0.0/8,100.64.0.0/10,127.0.0.0/8,169.254.0.0/16,172.16.0.0/12,192.0.0.0/24,192.0.2.0/24,\
        192.88.99.0/24,192.168.0.0/16,198.18.0.0/15,203.0.113.0/24,224.0.0.0/3,\
        198.51.100.0/29,198.51.100.8/31,198.51.100.11/32,198.51.100.12/30,198.51.100.16/28,198.51.100.32/27,\
        198.51.100.64/26,198.51.100.128/25,\
        ::/3,2001::/23,2001:db8::/32,2002::/16,fc00::/7,fe80::/10,ff00::/8"
    ports: ["${LISTEN_ON:-127.0.0.1}:8080:8080"]
    volumes: [label-studio:/label-studio/data]
    networks: [data, web]
    restart: unless-stopped
    depends_on:
      postgres: { condition: service_healthy }
    healthcheck:
      test: [CMD, python3, -c, "import urllib.request as r; r.urlopen('http://localhost:8080/health')"]
      start_period: 300s

  backend:
    build: .
    command: [serve, --host, 0.0.0.0, --port, "9090", --leave, gpu, --leave, lmm]
    environment:
      <<: *aicl-environment
      AICL_URL: http://198.51.100.10:9090
      AICL_PUBLIC_URL: ${AICL_PUBLIC_URL:-http://localhost:9090}
      AICL_SECRET: ${AICL_SECRET:?}
    ports: ["${LISTEN_ON:-127.0.0.1}:9090:9090"]
    volumes: [models:/data/models]
    networks:
      data:
      web: { ipv4_address: 198.51.100.10 }
    restart: unless-stopped
    depends_on:
      label-studio: { condition: service_healthy }
      postgres: { condition: service_healthy }
      redis: { condition: service_healthy }
    healthcheck:
      test: [CMD, python3, -c, "import urllib.request as r; r.urlopen('http://localhost:9090/health')"]
      start_period: 60s

  worker:
    <<: *worker
    # It runs when no profile is named. Beside gpu-worker it would take training runs that the card does far faster.
    profiles: [""]
    command: [worker]

  gpu-worker:
    <<: *worker
    profiles: [gpu]
    command: [worker]
    deploy:
      resources:
        reservations:
          devices: [{ driver: nvidia, count: 1, capabilities: [gpu] }]

  postgres:
    image: postgres:17
    environment:
      POSTGRES_PASSWORD: ${POSTGRES_PASSWORD:?}
      AICL_DATABASE_PASSWORD: ${AICL_DATABASE_PASSWORD:?}
      LABEL_STUDIO_DATABASE_PASSWORD: ${LABEL_STUDIO_DATABASE_PASSWORD:?}
    configs: [{ source: databases, target: /docker-entrypoint-initdb.d/databases.sql }]
    volumes: [postgres:/var/lib/postgresql/data]
    networks: [data]
    restart: unless-stopped
    healthcheck:
      test: [CMD, pg_isready, --host, localhost, --port, "5432"]
      start_period: 60s

  # It holds nothing that has to survive a restart, so it has no volume.
  redis:
    image: redis:7
    command: [redis-server, --port, "6379", --save, "", --requirepass, "${REDIS_PASSWORD:?}"]
    environment:
      REDISCLI_AUTH: ${REDIS_PASSWORD:?}
    networks: [data]
    restart: unless-stopped
    healthcheck:
      test: [CMD-SHELL, "redis-cli -p 6379 ping | grep -q PONG"]
      start_period: 30s

configs:
  databases:
    content: |
      \getenv aicl AICL_DATABASE_PASSWORD
      \getenv label_studio LABEL_STUDIO_DATABASE_PASSWORD
      CREATE USER aicl PASSWORD :'aicl';
      CREATE USER label_studio PASSWORD :'label_studio';
      CREATE DATABASE aicl OWNER aicl;
      CREATE DATABASE label_studio OWNER label_studio;

networks:
  data:
  # A range that is reserved for documentation, so that it hides no real network.
  web:
    ipam:
      config: [{ subnet: 198.51.100.0/28, ip_range: 198.51.100.0/29 }]

volumes:
  label-studio:
  postgres:
  models:
