#!/usr/bin/env rasher
# A small neural network learns which of three rings a point lies in: rasher network.bqn [STEPS]
steps ← •ParseFloat ⊑ •args ∾ ⟨"300"⟩
onGpu ← •gpu.Available @
⟨Tensor, MatMul, Softmax⟩ ← {onGpu ? •gpu; {Tensor⇐⊢ ⋄ ⟨MatMul, Softmax⟩⇐•math}}
•Out onGpu ⊑ "No GPU: training on the CPU"‿"Training on the GPU"

random ← •MakeRand 1
Uniform ← {1 -˜ 2 × 𝕩 random.Range 0}
n‿hidden‿rate ← 600‿32‿0.3

points ← Uniform n‿2
rings ← 0.5‿0.85 ⍋ √+´˘×˜points
inputs ← Tensor points ∾˘ 1  # The last column carries the bias.
inputsAcross ← Tensor ⍉inputs
targets ← Tensor rings =⌜ ↕3

Forward ← {𝕊 w1‿w2:
  h ← 0 ⌈ inputs MatMul w1
  ⟨h, Softmax h MatMul w2⟩
}

# A step of gradient descent on the cross-entropy. Arithmetic on tensors stays on the device.
Learn ← {𝕊 w1‿w2:
  h‿p ← Forward 𝕩
  error ← (p-targets) ÷ n
  back ← (×h) × error MatMul ⍉w2
  ⟨w1 - rate × inputsAcross MatMul back, w2 - rate × (⍉h) MatMul error⟩
}

·‿p ← Forward Learn⍟steps Tensor∘Uniform¨ ⟨3‿hidden, hidden‿3⟩
•Out "Accuracy: " ∾ (•Repr ⌊100 × (+´÷≠) rings = ⊏˘⍒˘p) ∾ "%"
