# Other links, multinomial Firth fits and partial proportional odds: writes remedies.json.

library(brglm2)
births <- read.csv("datasets/birthwt.csv")
terms <- low ~ age + lwt + factor(race) + smoke + ht
every <- seq(1, nrow(births), 20)

linked <- function(family) {
  rough <- glm(terms, family, births, control = list(epsilon = 1e-15, maxit = 200))
  # glm stops on the deviance, and keeps the weights of its last step but one.
  for (k in 1:20) rough <- glm(terms, family, births, start = coef(rough))
  fit <- rough
  firth <- glm(terms, family, births, method = "brglmFit", type = "MPL_Jeffreys", epsilon = 1e-11, maxit = 500)
  errors <- function(covariance) unname(sqrt(diag(covariance)))
  list(
    params = unname(coef(fit)), bse = errors(vcov(fit)), aic = AIC(fit), firth = unname(coef(firth)),
    HC0 = errors(sandwich::sandwich(fit)), HC3 = errors(sandwich::vcovHC(fit)),
    CR1 = errors(sandwich::vcovCL(fit, births$age, type = "HC0")),
    residuals = unname(residuals(fit)[every]), cook = unname(cooks.distance(fit)[every])
  )
}

classes <- brmultinom(factor(race) ~ I(lwt / 50) + smoke + I(ptl > 1), births, type = "AS_mean", epsilon = 1e-11, maxit = 500)

homes <- read.csv("datasets/housing.csv")
homes$Sat <- ordered(homes$Sat, c("Low", "Medium", "High"))
partial <- ordinal::clm(Sat ~ Infl + Type, nominal = ~Cont, data = homes, weights = Freq, gradTol = 1e-10)
smaller <- ordinal::clm(Sat ~ Type, nominal = ~Cont, data = homes, weights = Freq, gradTol = 1e-10)

jsonlite::write_json(list(
  probit = linked(binomial("probit")), cloglog = linked(binomial("cloglog")), log = linked(poisson()),
  multinomial = list(params = c(t(coef(classes))), bse = unname(sqrt(diag(vcov(classes))))),
  partial = list(
    params = unname(coef(partial)), bse = unname(sqrt(diag(vcov(partial)))), aic = AIC(partial),
    fitted = head(fitted(partial), 9), influence = 2 * c(logLik(partial) - logLik(smaller))
  ),
  versions = sapply(c("brglm2", "sandwich", "ordinal"), function(name) format(packageVersion(name)))
), "tests/reference/remedies.json", digits = 12, auto_unbox = TRUE, pretty = TRUE)
