#!/usr/bin/env bash
# Make this folder's certificates again: make.sh [FOLDER], where FOLDER holds the paper's network as README.md describes.
set -euo pipefail
here=$(dirname "$0")
examples=$here/../certify/examples

lipcert bound "$examples/pendulum.onnx" --box -0.3:0.3,-0.6:0.6 --gap 0.001 -o "$here/pendulum.cert.json"
lipcert bound "$examples/digits.onnx" --norm 2 --method lipsdp -o "$here/digits-global.cert.json"
lipcert bound "$examples/digits.onnx" --box 0:1 --margin 3 8 --time-limit 5 -o "$here/digits-margin.cert.json"

[ $# = 1 ] || exit 0
paper=("$1/networks/certdnn/SDP-NN.mat" --center "$1/networks/certdnn/SDP-NN_center.txt")
for radius in 10 0.1; do
    for method in shor hr2; do
        lipcert bound "${paper[@]}" --radius $radius --method $method -o "$here/paper-radius-$radius-$method.cert.json"
    done
done
lipcert bound "${paper[@]}" --radius 10 --method lipsdp --witness "$1/known/SDP-NN_witness.csv" -o "$here/paper-witness.cert.json"
