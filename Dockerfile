# docker build -t lookonce .
# docker run -p 8000:8000 -v "$PWD/best.pt:/best.pt:ro" -e LOOKONCE_KEY lookonce model=/best.pt
FROM python:3.12-slim
COPY pyproject.toml README.md LICENSE /source/
COPY src /source/src
RUN pip install --no-cache-dir "/source[serve]" && useradd --create-home lookonce
USER lookonce
WORKDIR /home/lookonce
EXPOSE 8000
ENTRYPOINT ["lookonce", "serve", "host=0.0.0.0"]
