#!/bin/sh
# With no key set, the replicas share one that the first of them makes.
set -eu
if [ -z "${FACETRACK_API_KEY:-}" ]; then
    key_file="${FACETRACK_KEY_FILE:-/var/lib/facetrack/api-key}"
    if [ ! -e "$key_file" ]; then
        draft=$(mktemp "$key_file.XXXXXX")
        python -c "import secrets; print(secrets.token_urlsafe(32))" > "$draft"
        # A link fails if the file exists, so replicas that start together agree.
        ln "$draft" "$key_file" 2>/dev/null || true
        rm "$draft"
    fi
    FACETRACK_API_KEY=$(cat "$key_file")
    export FACETRACK_API_KEY
    echo "{\"level\": \"info\", \"event\": \"using a generated key\", \"show_it\": \"docker compose exec facetrack cat $key_file\"}" >&2
fi
exec "$@"
