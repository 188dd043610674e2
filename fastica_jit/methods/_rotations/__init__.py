"""The methods that rotate pair after pair: JADE, CuBICA, SOBI, RADICAL and kernel ICA."""
