"""The works that a methods paragraph may cite, by the words that cite them."""

REFERENCES = {
    "Albert and Anderson, 1984": "Albert A, Anderson JA (1984). On the existence of maximum "
    "likelihood estimates in logistic regression models. Biometrika 71, 1–10.",
    "Altman, 1998": "Altman DG (1998). Confidence intervals for the number needed to treat. BMJ "
    "317, 1309–1312.",
    "Austin and Stuart, 2015": "Austin PC, Stuart EA (2015). Moving towards best practice when "
    "using inverse probability of treatment weighting (IPTW) using the propensity score to "
    "estimate causal treatment effects in observational studies. Statistics in Medicine 34, "
    "3661–3679.",
    "Barnard and Rubin, 1999": "Barnard J, Rubin DB (1999). Small-sample degrees of freedom with "
    "multiple imputation. Biometrika 86, 948–955.",
    "Bartlett et al., 2015": "Bartlett JW, Seaman SR, White IR, Carpenter JR (2015). Multiple "
    "imputation of covariates by fully conditional specification: accommodating the substantive "
    "model. Statistical Methods in Medical Research 24, 462–487.",
    "Bell and McCaffrey, 2002": "Bell RM, McCaffrey DF (2002). Bias reduction in standard errors "
    "for linear regression with multi-stage samples. Survey Methodology 28, 169–181.",
    "Binder, 1983": "Binder DA (1983). On the variances of asymptotically normal estimators from "
    "complex surveys. International Statistical Review 51, 279–292.",
    "Breslow and Day, 1980": "Breslow NE, Day NE (1980). Statistical Methods in Cancer Research, "
    "Volume 1: The Analysis of Case-Control Studies. IARC.",
    "Bruzzi et al., 1985": "Bruzzi P, Green SB, Byar DP, Brinton LA, Schairer C (1985). "
    "Estimating the population attributable risk for multiple risk factors using case-control "
    "data. American Journal of Epidemiology 122, 904–914.",
    "Cameron et al., 2011": "Cameron AC, Gelbach JB, Miller DL (2011). Robust inference with "
    "multiway clustering. Journal of Business & Economic Statistics 29, 238–249.",
    "Efron, 1983": "Efron B (1983). Estimating the error rate of a prediction rule: improvement "
    "on cross-validation. Journal of the American Statistical Association 78, 316–331.",
    "Farrington, 1996": "Farrington CP (1996). On assessing goodness of fit of generalized linear "
    "models to sparse data. Journal of the Royal Statistical Society, Series B 58, 349–360.",
    "Fieller, 1954": "Fieller EC (1954). Some problems in interval estimation. Journal of the "
    "Royal Statistical Society, Series B 16, 175–185.",
    "Firth, 1993": "Firth D (1993). Bias reduction of maximum likelihood estimates. Biometrika "
    "80, 27–38.",
    "Greenland and Drescher, 1993": "Greenland S, Drescher K (1993). Maximum likelihood "
    "estimation of the attributable fraction from logistic models. Biometrics 49, 865–872.",
    "Hall et al., 2020": "Hall P, Johnstone IM, Ormerod JT, Wand MP, Yu JCF (2020). Fast and "
    "accurate binary response mixed model analysis via expectation propagation. Journal of the "
    "American Statistical Association 115, 1902–1916.",
    "Li et al., 2018": "Li F, Morgan KL, Zaslavsky AM (2018). Balancing covariates via propensity"
    " score weighting. Journal of the American Statistical Association 113, 390–400.",
    "Lunceford and Davidian, 2004": "Lunceford JK, Davidian M (2004). Stratification and "
    "weighting via the propensity score in estimation of causal treatment effects: a comparative "
    "study. Statistics in Medicine 23, 2937–2960.",
    "Sterzinger and Kosmidis, 2023": "Sterzinger P, Kosmidis I (2023). Maximum softly-penalized "
    "likelihood for mixed effects logistic regression. Statistics and Computing 33, 53.",
    "MacKinnon and White, 1985": "MacKinnon JG, White H (1985). Some heteroskedasticity-consistent "
    "covariance matrix estimators with improved finite sample properties. Journal of Econometrics "
    "29, 305–325.",
    "Reiter, 2007": "Reiter JP (2007). Small-sample degrees of freedom for multi-component "
    "significance tests with multiple imputation for missing data. Biometrika 94, 502–508.",
    "Vickers and Elkin, 2006": "Vickers AJ, Elkin EB (2006). Decision curve analysis: a novel "
    "method for evaluating prediction models. Medical Decision Making 26, 565–574.",
    "Minka, 2001": "Minka TP (2001). Expectation propagation for approximate Bayesian inference. "
    "Proceedings of the 17th Conference on Uncertainty in Artificial Intelligence, 362–369.",
    "Papke and Wooldridge, 1996": "Papke LE, Wooldridge JM (1996). Econometric methods for "
    "fractional response variables with an application to 401(k) plan participation rates. "
    "Journal of Applied Econometrics 11, 619–632.",
    "Rabe-Hesketh et al., 2005": "Rabe-Hesketh S, Skrondal A, Pickles A (2005). Maximum likelihood "
    "estimation of limited and discrete dependent variable models with nested random effects. "
    "Journal of Econometrics 128, 301–323.",
    "Geyer, 2009": "Geyer CJ (2009). Likelihood inference in exponential families and directions "
    "of recession. Electronic Journal of Statistics 3, 259–289.",
    "Heinze and Schemper, 2002": "Heinze G, Schemper M (2002). A solution to the problem of "
    "separation in logistic regression. Statistics in Medicine 21, 2409–2419.",
    "Hosmer and Lemeshow, 1992": "Hosmer DW, Lemeshow S (1992). Confidence interval estimation of"
    " interaction. Epidemiology 3, 452–456.",
    "Imbens and Kolesár, 2016": "Imbens GW, Kolesár M (2016). Robust standard errors in small "
    "samples: some practical advice. Review of Economics and Statistics 98, 701–712.",
    "Knol and VanderWeele, 2012": "Knol MJ, VanderWeele TJ (2012). Recommendations for presenting"
    " analyses of effect modification and interaction. International Journal of Epidemiology 41, "
    "514–520.",
    "Korn and Graubard, 1990": "Korn EL, Graubard BI (1990). Simultaneous testing of regression "
    "coefficients with complex survey data: use of Bonferroni t statistics. The American "
    "Statistician 44, 270–276.",
    "Li et al., 1991": "Li KH, Raghunathan TE, Rubin DB (1991). Large-sample significance levels "
    "from multiply imputed data using moment-based statistics and an F reference distribution. "
    "Journal of the American Statistical Association 86, 1065–1073.",
    "Liang and Zeger, 1986": "Liang KY, Zeger SL (1986). Longitudinal data analysis using "
    "generalized linear models. Biometrika 73, 13–22.",
    "Liu and Pierce, 1994": "Liu Q, Pierce DA (1994). A note on Gauss-Hermite quadrature. "
    "Biometrika 81, 624–629.",
    "McCullagh, 1980": "McCullagh P (1980). Regression models for ordinal data. Journal of the "
    "Royal Statistical Society, Series B 42, 109–142.",
    "Mondol and Rahman, 2019": "Mondol MH, Rahman MS (2019). Bias-reduced and separation-proof GEE"
    " with small or sparse longitudinal binary data. Statistics in Medicine 38, 2544–2560.",
    "Morel et al., 2003": "Morel JG, Bokossa MC, Neerchal NK (2003). Small sample correction for "
    "the variance of GEE estimators. Biometrical Journal 45, 395–409.",
    "Newcombe, 2006": "Newcombe RG (2006). Confidence intervals for an effect size measure based "
    "on the Mann–Whitney statistic. Part 2: asymptotic methods and evaluation. Statistics in "
    "Medicine 25, 559–573.",
    "Peterson and Harrell, 1990": "Peterson B, Harrell FE (1990). Partial proportional odds "
    "models for ordinal response variables. Applied Statistics 39, 205–217.",
    "Puhr et al., 2017": "Puhr R, Heinze G, Nold M, Lusa L, Geroldinger A (2017). Firth's "
    "logistic regression with rare events: accurate effect estimates and predictions? Statistics "
    "in Medicine 36, 2302–2317.",
    "Pustejovsky and Tipton, 2018": "Pustejovsky JE, Tipton E (2018). Small-sample methods for "
    "cluster-robust variance estimation and hypothesis testing in fixed effects models. Journal "
    "of Business & Economic Statistics 36, 672–683.",
    "Rao, 1948": "Rao CR (1948). Large sample tests of statistical hypotheses concerning several "
    "parameters with applications to problems of estimation. Mathematical Proceedings of the "
    "Cambridge Philosophical Society 44, 50–57.",
    "Rubin, 1987": "Rubin DB (1987). Multiple Imputation for Nonresponse in Surveys. Wiley.",
    "Satterthwaite, 1946": "Satterthwaite FE (1946). An approximate distribution of estimates of "
    "variance components. Biometrics Bulletin 2, 110–114.",
    "Steyerberg et al., 2004": "Steyerberg EW, Borsboom GJJM, van Houwelingen HC, Eijkemans MJC, "
    "Habbema JDF (2004). Validation and updating of predictive logistic regression models: a "
    "study on sample size and shrinkage. Statistics in Medicine 23, 2567–2586.",
    "VanderWeele and Ding, 2017": "VanderWeele TJ, Ding P (2017). Sensitivity analysis in "
    "observational research: introducing the E-value. Annals of Internal Medicine 167, 268–274.",
    "Wedderburn, 1974": "Wedderburn RWM (1974). Quasi-likelihood functions, generalized linear "
    "models, and the Gauss–Newton method. Biometrika 61, 439–447.",
    "White et al., 2011": "White IR, Royston P, Wood AM (2011). Multiple imputation using chained"
    " equations: issues and guidance for practice. Statistics in Medicine 30, 377–399.",
    "White, 1982": "White H (1982). Maximum likelihood estimation of misspecified models. "
    "Econometrica 50, 1–25.",
    "Ye et al., 2023": "Ye T, Bannick M, Yi Y, Shao J (2023). Robust variance estimation for "
    "covariate-adjusted unconditional treatment effect in randomized clinical trials with binary "
    "outcomes. Statistical Theory and Related Fields 7, 159–163.",
    "Zou, 2004": "Zou G (2004). A modified Poisson regression approach to prospective studies "
    "with binary data. American Journal of Epidemiology 159, 702–706.",
    "van Houwelingen and le Cessie, 1990": "van Houwelingen JC, le Cessie S (1990). Predictive "
    "value of statistical models. Statistics in Medicine 9, 1303–1325.",
}
