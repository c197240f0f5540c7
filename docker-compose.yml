# PostgreSQL and a server with two workers. docs/deployment.md says how to start them.
name: hushwave

services:
  database:
    image: postgres:15
    environment:
      POSTGRES_USER: hushwave
      POSTGRES_PASSWORD: ${POSTGRES_PASSWORD:?choose one and put it in a file named .env}
    volumes:
      - database:/var/lib/postgresql/data
    healthcheck:
      # Over TCP, since the socket already answers while the database is first being made.
      test: ["CMD", "pg_isready", "--host", "127.0.0.1", "--port", "5432", "--username", "hushwave"]
      interval: 5s
      start_period: 60s
    restart: unless-stopped

  server:
    build: .
    command: ["serve", "--host", "0.0.0.0", "--port", "8000", "--workers", "2"]
    environment:
      HUSHWAVE_DATABASE_URL: postgresql://hushwave@database:5432/hushwave
      # Outside the URL, a password needs no escaping.
      PGPASSWORD: ${POSTGRES_PASSWORD:?choose one and put it in a file named .env}
      HUSHWAVE_ADMIN_TOKEN: ${HUSHWAVE_ADMIN_TOKEN:-}
      HUSHWAVE_CORS_ORIGINS: ${HUSHWAVE_CORS_ORIGINS:-}
    ports:
      # This machine only: put a TLS proxy in front for the rest of the world.
      - "127.0.0.1:8000:8000"
    volumes:
      - server:/data
    depends_on:
      database:
        condition: service_healthy
    read_only: true
    tmpfs: ["/tmp"]
    cap_drop: ["ALL"]
    stop_grace_period: 30s
    restart: unless-stopped

volumes:
  database:
  server:
