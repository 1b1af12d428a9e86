# shellcheck shell=bash disable=SC2154
# Installers for `.ci/run`. Each does nothing if its work is done, and puts its tools on the path.

need_apt() {
    dpkg-query -W -f '${db:Status-Status}\n' "$@" 2>/dev/null | grep -cx installed | grep -qx $# && return 0
    apt-get update -qq
    DEBIAN_FRONTEND=noninteractive apt-get install -y -qq --no-install-recommends "$@" >/dev/null
}

# need_rust component|target NAME
need_rust() {
    rustup "$1" list --installed | grep "^$2" >/dev/null || rustup "$1" add "$2"
}

need_python() {
    local venv=$cache/venv
    if [[ ! -x $venv/bin/python ]]; then
        rm -rf "$venv"
        python3 -m venv "$venv"
    fi
    "$venv/bin/python" -m pip install -q --no-cache-dir -r .ci/requirements.txt
    PATH=$venv/bin:$PATH
}

need_data() {
    need_python
    [[ -z ${CANDLE_LINEAR_DATA:-} ]] || return 0
    export CANDLE_LINEAR_DATA=$cache/data
    [[ ! -d $CANDLE_LINEAR_DATA ]] || return 0
    need_apt dataset-fashion-mnist
    rm -rf "$CANDLE_LINEAR_DATA" "$CANDLE_LINEAR_DATA.part"
    python ../shared/data/prepare.py "$CANDLE_LINEAR_DATA.part"
    mv "$CANDLE_LINEAR_DATA.part" "$CANDLE_LINEAR_DATA"
}

# banking77 as MiniLM embeddings. The encoder comes from the Hugging Face Hub.
need_embeddings() {
    need_python
    [[ -z ${CANDLE_LINEAR_BANKING:-} ]] || return 0
    export CANDLE_LINEAR_BANKING=$cache/banking77
    [[ ! -d $CANDLE_LINEAR_BANKING ]] || return 0
    need_apt xz-utils
    tar -xJf ../shared/data/real.tar.xz -C "$scratch" ./banking77
    rm -rf "$CANDLE_LINEAR_BANKING.part"
    python tests/checks/embed_banking77.py "$scratch/banking77" "$CANDLE_LINEAR_BANKING.part"
    mv "$CANDLE_LINEAR_BANKING.part" "$CANDLE_LINEAR_BANKING"
}

need_texts() {
    [[ -z ${CANDLE_LINEAR_TEXTS:-} ]] || return 0
    need_apt xz-utils
    export CANDLE_LINEAR_TEXTS=$scratch/texts
    mkdir -p "$CANDLE_LINEAR_TEXTS"
    tar -xJf ../shared/data/real.tar.xz -C "$CANDLE_LINEAR_TEXTS" ./{banking77,sst2,trec,goemotions}
}

# The toolkit, with its stub in place of a driver: programs start, and find no card.
need_cuda() {
    if [[ ! -x $cache/cuda/bin/nvcc ]]; then
        rm -rf "$cache/cuda"
        micromamba create -q -y -p "$cache/cuda" -c conda-forge cuda-version=13.0 cuda-nvcc-tools \
            cuda-nvcc-impl cuda-cudart-dev cuda-cudart-static cuda-driver-dev cuda-nvrtc-dev libcublas-dev \
            libcurand-dev
    fi
    CUDA_HOME=$(realpath "$cache/cuda")
    local libraries=$CUDA_HOME/targets/x86_64-linux/lib
    mkdir -p "$cache/driver"
    ln -sf "$libraries/stubs/libcuda.so" "$cache/driver/libcuda.so.1"
    export CUDA_HOME CUDA_COMPUTE_CAP=90 PATH=$CUDA_HOME/bin:$PATH LD_LIBRARY_PATH=$cache/driver:$libraries
}
