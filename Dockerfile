FROM python:3.15-slim

RUN useradd --create-home --uid 1001 aicl && install --directory --owner aicl --mode 700 /data /data/models
COPY . /source
# PyPI's torch includes CUDA, so the one image serves processors and NVIDIA GPUs alike.
RUN pip install --no-cache-dir /source && rm -r /source

USER aicl
ENV AICL_HOME=/data/aicl HF_HOME=/data/models
EXPOSE 9090
ENTRYPOINT ["aicl"]
CMD ["serve", "--host", "0.0.0.0"]
