_target_: dgbench.adaptation.base.Adaptation
setting: none
